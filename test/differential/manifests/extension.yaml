# The webhooks and policies select nothing in two ways, so that no one mutation makes them apply.
apiVersion: v1
kind: List
items:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: { name: widgets.differential.example.com }
    spec:
      group: differential.example.com
      scope: Namespaced
      names: { plural: widgets, kind: Widget, shortNames: [wd] }
      versions:
        - name: v1
          served: true
          storage: true
          subresources:
            { status: {}, scale: { specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas } }
          additionalPrinterColumns: [{ name: Size, type: string, jsonPath: .spec.size }]
          schema:
            openAPIV3Schema:
              type: object
              properties:
                spec:
                  type: object
                  required: [size]
                  x-kubernetes-validations: [{ rule: "self.replicas < 100" }]
                  properties:
                    size: { type: string, enum: [small, large] }
                    replicas: { type: integer, minimum: 0, default: 1 }
                    tags: { type: array, x-kubernetes-list-type: set, items: { type: string, maxLength: 10 } }
                    notes: { type: object, additionalProperties: { type: string, pattern: "^[a-z]+$" } }
                    ports:
                      type: array
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        required: [name]
                        properties: { name: { type: string }, port: { x-kubernetes-int-or-string: true } }
                status: { type: object, properties: { replicas: { type: integer } } }
  - apiVersion: differential.example.com/v1
    kind: Widget
    metadata: { name: a }
    spec: { size: small, replicas: 2, tags: [a, b], notes: { a: b }, ports: [{ name: a, port: 80 }] }
    status: { replicas: 1 }
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: { name: a }
    webhooks: &webhooks
      - name: a.example.com
        clientConfig: { service: &service { namespace: absent, name: absent } }
        sideEffects: None
        admissionReviewVersions: [v1]
        objectSelector: &nothing { matchLabels: { selected: never } }
        rules:
          &rules [{ operations: [CONNECT], apiGroups: [absent.example.com], apiVersions: [v1], resources: [absents] }]
  - {
      apiVersion: admissionregistration.k8s.io/v1,
      kind: MutatingWebhookConfiguration,
      metadata: { name: a },
      webhooks: *webhooks,
    }
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: a }
    spec:
      matchConstraints: { objectSelector: *nothing, resourceRules: *rules }
      variables: [{ name: a, expression: "1" }]
      validations: [{ expression: "variables.a == 1" }]
  - {
      apiVersion: admissionregistration.k8s.io/v1,
      kind: ValidatingAdmissionPolicyBinding,
      metadata: { name: a },
      spec: { policyName: absent, validationActions: [Deny] },
    }
  - apiVersion: apiregistration.k8s.io/v1
    kind: APIService
    metadata: { name: v1.absent.example.com }
    spec: { group: absent.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 10, service: *service }
  - apiVersion: flowcontrol.apiserver.k8s.io/v1
    kind: FlowSchema
    metadata: { name: a }
    spec:
      priorityLevelConfiguration: { name: absent }
      rules:
        [{ subjects: [{ kind: User, user: { name: a } }], nonResourceRules: [{ verbs: [get], nonResourceURLs: [/a] }] }]
  - apiVersion: flowcontrol.apiserver.k8s.io/v1
    kind: PriorityLevelConfiguration
    metadata: { name: a }
    spec: { type: Limited, limited: { limitResponse: { type: Queue, queuing: { queues: 8 } } } }
