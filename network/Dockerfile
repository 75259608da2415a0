# From the repository's root: docker build -f network/Dockerfile -t podbridge-network .
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -C network -buildvcs=false -trimpath -ldflags='-s -w' -o /podbridge-network ./cmd/podbridge-network

FROM debian:trixie-slim
RUN apt-get update && apt-get install -y --no-install-recommends nftables iptables kmod && rm -rf /var/lib/apt/lists
COPY --from=registry.k8s.io/kube-proxy:v1.34.3 /usr/local/bin/kube-proxy /usr/local/bin/
COPY --from=build /podbridge-network /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/podbridge-network"]
