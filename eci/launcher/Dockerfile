# From the repository's root: docker build -f eci/launcher/Dockerfile -t podbridge-launcher .
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 GOWORK=off go build -buildvcs=false -trimpath -ldflags='-s -w' -o /launcher ./eci/launcher

# It runs as root, since ECI does not say who else may write to a new emptyDir.
FROM scratch
COPY --from=build /launcher /
ENTRYPOINT ["/launcher"]
