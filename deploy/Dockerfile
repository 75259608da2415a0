# From the repository's root: docker build -f deploy/Dockerfile -t podbridge-kubelet .
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
# Without gRPC's debug pages, whose templates may call any method, the linker drops a third of the program.
RUN CGO_ENABLED=0 go build -C host -tags grpcnotrace -buildvcs=false -trimpath -ldflags='-s -w' -o /podbridge-kubelet ./cmd/podbridge-kubelet

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /podbridge-kubelet /
USER 65532:65532
ENTRYPOINT ["/podbridge-kubelet"]
