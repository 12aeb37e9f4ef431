apiVersion: v1
kind: PersistentVolume
metadata: {name: orders, annotations: {unsnag.dev/expect: HeldForOldClaim}}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 10Gi}
  persistentVolumeReclaimPolicy: Retain
  claimRef: {namespace: shop, name: orders, uid: old}
status: {phase: Released}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: orders, namespace: shop, uid: new}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}, volumeName: orders}
status: {phase: Pending}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: no-new-claim, annotations: {unsnag.dev/expect: none}}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 10Gi}
  persistentVolumeReclaimPolicy: Retain
  claimRef: {namespace: shop, name: no-new-claim, uid: old}
status: {phase: Released}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: claim-wants-any, annotations: {unsnag.dev/expect: none}}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 10Gi}
  persistentVolumeReclaimPolicy: Retain
  claimRef: {namespace: shop, name: claim-wants-any, uid: old}
status: {phase: Released}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: claim-wants-any, namespace: shop, uid: new}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
status: {phase: Pending}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: being-deleted, annotations: {unsnag.dev/expect: none}}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 10Gi}
  persistentVolumeReclaimPolicy: Delete
  claimRef: {namespace: shop, name: being-deleted, uid: old}
status: {phase: Released}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: being-deleted, namespace: shop, uid: new}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}, volumeName: being-deleted}
status: {phase: Pending}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: new, annotations: {unsnag.dev/expect: none}}
spec: {}
