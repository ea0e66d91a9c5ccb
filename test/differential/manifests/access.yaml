apiVersion: v1
kind: List
items:
  - {
      apiVersion: rbac.authorization.k8s.io/v1,
      kind: Role,
      metadata: { name: reader },
      rules: [&rule { apiGroups: [""], resources: [pods], verbs: [get] }],
    }
  - {
      apiVersion: rbac.authorization.k8s.io/v1,
      kind: ClusterRole,
      metadata: { name: reader },
      rules: [*rule, { nonResourceURLs: [/a], verbs: [get] }],
    }
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: { name: reader }
    roleRef: { kind: Role, name: reader }
    subjects: &subjects [{ kind: User, name: a }, { kind: ServiceAccount, name: a, namespace: a }]
  - {
      apiVersion: rbac.authorization.k8s.io/v1,
      kind: ClusterRoleBinding,
      metadata: { name: reader },
      roleRef: { kind: ClusterRole, name: reader },
      subjects: *subjects,
    }
  - { apiVersion: authentication.k8s.io/v1, kind: TokenReview, spec: { token: a } }
  - { apiVersion: authentication.k8s.io/v1, kind: SelfSubjectReview }
  - {
      apiVersion: authorization.k8s.io/v1,
      kind: SubjectAccessReview,
      spec: &review { user: a, resourceAttributes: { verb: get, resource: pods } },
    }
  - {
      apiVersion: authorization.k8s.io/v1,
      kind: LocalSubjectAccessReview,
      spec: { <<: *review, resourceAttributes: { namespace: <namespace> } },
    }
  - {
      apiVersion: authorization.k8s.io/v1,
      kind: SelfSubjectAccessReview,
      spec: { nonResourceAttributes: { verb: get, path: /a } },
    }
  - { apiVersion: authorization.k8s.io/v1, kind: SelfSubjectRulesReview, spec: { namespace: default } }
  - apiVersion: certificates.k8s.io/v1
    kind: CertificateSigningRequest
    metadata: { name: someone }
    spec:
      signerName: example.com/a
      usages: [client auth]
      request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlITU1IUUNBUUF3RWpFUU1BNEdBMVVFQXd3SGMyOXRaVzl1WlRCWk1CTUdCeXFHU000OUFnRUdDQ3FHU000OQpBd0VIQTBJQUJON1l3d1pzbEhWeDI2c2tqaTZYUld5dnN5cVJVcTZxdERuc2kzYUliQW0xM1ZJR3IrNG50bXV5CjhkOFBQQVI4WGsrT3d0bVUyMk13Z0YwR01rQk9kWkNnQURBS0JnZ3Foa2pPUFFRREFnTklBREJGQWlBdDdPVDgKblgva1FMTXQ0UlpnYlJra2N3MUdtQUxaSFptbVFyS0VnZmVHaUFJaEFNd21Wak9XN0tVY3IrdlppNi9pZnZqbApieG9JeFFqcUU1Wnd2WUJLK3FhVAotLS0tLUVORCBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0K
