# translate --to eci, on a terminal. Right: U+009B, U+009D and U+202E are escaped in the JSON.
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  containers: [{name: c, image: nginx, args: ["\e[2J \x9b2J \x9d0;title\x9c \u202e"]}]
