apiVersion: v1
kind: List
items:
  - {
      apiVersion: v1,
      kind: Service,
      metadata: { name: web },
      spec: &web { selector: { app: web }, ports: [{ name: http, port: 80 }] },
    }
  - { apiVersion: v1, kind: Service, metadata: { name: headless }, spec: { <<: *web, clusterIP: None } }
  - {
      apiVersion: v1,
      kind: Service,
      metadata: { name: alias },
      spec: { type: ExternalName, externalName: example.com },
    }
  - apiVersion: v1
    kind: Service
    metadata: { name: public }
    spec: { <<: *web, type: LoadBalancer, externalTrafficPolicy: Local, sessionAffinity: ClientIP }
    status: { loadBalancer: { ingress: [{ ip: 192.0.2.1 }] } }
  - {
      apiVersion: v1,
      kind: Endpoints,
      metadata: { name: web },
      subsets: [{ addresses: [{ ip: 192.0.2.1 }], ports: [{ port: 80 }] }],
    }
  - apiVersion: discovery.k8s.io/v1
    kind: EndpointSlice
    metadata: { name: web }
    addressType: IPv4
    endpoints: [{ addresses: [192.0.2.1] }]
    ports: [{ port: 80 }]
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata: { name: web }
    spec:
      tls: [{ hosts: [example.com], secretName: a }]
      rules:
        - host: example.com
          http: { paths: [{ path: /, pathType: Prefix, backend: { service: { name: web, port: { number: 80 } } } }] }
  - {
      apiVersion: networking.k8s.io/v1,
      kind: IngressClass,
      metadata: { name: edge },
      spec: { controller: example.com/a, parameters: { kind: A, name: a } },
    }
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: { name: web }
    spec:
      podSelector: {}
      ingress: [{ from: [{ podSelector: { matchLabels: { app: web } } }], ports: [{ port: 80, endPort: 90 }] }]
      egress: [{ to: [{ ipBlock: { cidr: 192.0.2.0/24, except: [192.0.2.0/28] } }] }]
  - {
      apiVersion: networking.k8s.io/v1,
      kind: IPAddress,
      metadata: { name: 192.0.2.9 },
      spec: { parentRef: { resource: gateways, group: example.com, name: a } },
    }
  - {
      apiVersion: networking.k8s.io/v1,
      kind: ServiceCIDR,
      metadata: { name: more },
      spec: { cidrs: [198.51.100.0/24] },
    }
