apiVersion: v1
kind: List
items:
  - apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: { name: fast }
    provisioner: example.com/a
    parameters: { a: b }
    allowedTopologies: [{ matchLabelExpressions: [{ key: zone, values: [a] }] }]
  - {
      apiVersion: storage.k8s.io/v1,
      kind: CSIDriver,
      metadata: { name: a.example.com },
      spec: { tokenRequests: [{ audience: a }] },
    }
  - {
      apiVersion: storage.k8s.io/v1,
      kind: CSINode,
      metadata: { name: spare },
      spec: { drivers: [{ name: a.example.com, nodeID: a, topologyKeys: [example.com/a] }] },
    }
  - {
      apiVersion: storage.k8s.io/v1,
      kind: CSIStorageCapacity,
      metadata: { name: a },
      storageClassName: fast,
      capacity: 1Gi,
    }
  - {
      apiVersion: storage.k8s.io/v1,
      kind: VolumeAttachment,
      metadata: { name: a },
      spec: { attacher: a.example.com, nodeName: spare, source: { persistentVolumeName: a } },
    }
  - {
      apiVersion: storage.k8s.io/v1,
      kind: VolumeAttributesClass,
      metadata: { name: a },
      driverName: a.example.com,
      parameters: { a: b },
    }
  - {
      apiVersion: resource.k8s.io/v1,
      kind: DeviceClass,
      metadata: { name: a },
      spec: { selectors: [{ cel: { expression: "true" } }] },
    }
  - {
      apiVersion: resource.k8s.io/v1,
      kind: ResourceClaim,
      metadata: { name: a },
      spec: &claim { devices: { requests: [{ name: a, exactly: { deviceClassName: a } }] } },
    }
  - { apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: { name: a }, spec: { spec: *claim } }
  - apiVersion: resource.k8s.io/v1
    kind: ResourceSlice
    metadata: { name: a }
    spec:
      {
        driver: a.example.com,
        nodeName: spare,
        pool: { name: a, generation: 1, resourceSliceCount: 1 },
        devices: [{ name: a }],
      }
