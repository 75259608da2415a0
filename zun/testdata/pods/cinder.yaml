# Cinder volumes: named in the pod, through a claim, and the same one twice.
apiVersion: v1
kind: Pod
metadata: {name: db, namespace: shop}
spec:
  containers:
    - name: db
      image: example.com/db:1
      args: [--data, /data]
      resources:
        requests: {cpu: 250m}
        limits: {memory: 512Mi}
      volumeMounts:
        - {name: d, mountPath: /data}
        - {name: journal, mountPath: /journal}
    - name: b
      image: example.com/backup:1
      volumeMounts: [{name: again, mountPath: /source}]
  volumes:
    - {name: d, cinder: {volumeID: 7f3a1c52-0000-4000-8000-000000000001, fsType: ext4}}
    - {name: journal, persistentVolumeClaim: {claimName: journal}}
    - {name: again, cinder: {volumeID: 7f3a1c52-0000-4000-8000-000000000001, fsType: ext4}}
    - {name: unused, cinder: {volumeID: 7f3a1c52-0000-4000-8000-000000000003}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: journal, namespace: shop}
spec: {volumeName: pv-journal}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: pv-journal}
spec:
  csi:
    driver: cinder.csi.openstack.org
    fsType: ext4
    volumeHandle: 7f3a1c52-0000-4000-8000-000000000002
    volumeAttributes: {storage.kubernetes.io/csiProvisionerIdentity: 1-cinder}
