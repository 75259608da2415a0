# check on this folder. Right: this pod is checked, and each other file is named with the reason it was passed over.
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  containers: [{name: app, image: "example.com/app:1"}]
