apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  index.html: {{ .Values.greeting | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    app: {{ .Release.Name }}
  ports:
    - port: 80
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
      annotations:
        checksum/page: {{ .Values.greeting | sha256sum }}
    spec:
      containers:
        - name: web
          image: {{ .Values.image }}
          imagePullPolicy: Never
          {{- with .Values.runAsUser }}
          securityContext:
            runAsUser: {{ . }}
          {{- end }}
          command: [sh, -c, "trap exit TERM; httpd -f -p 8080 -h /www & wait"]
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              port: http
            periodSeconds: 1
          volumeMounts:
            - name: page
              mountPath: /www
      volumes:
        - name: page
          configMap:
            name: {{ .Release.Name }}
{{- if .Values.secret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  node: {{ (first (lookup "v1" "Node" "" "").items).metadata.name }}
{{- end }}
