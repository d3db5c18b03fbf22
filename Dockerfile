FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/postern ./cmd/postern \
	&& mkdir /out/data

FROM gcr.io/distroless/static-debian13:nonroot
COPY --from=build /out/postern /usr/bin/postern
COPY --from=build --chown=65532:65532 /out/data /var/lib/postern
USER 65532:65532
WORKDIR /var/lib/postern
VOLUME /var/lib/postern
EXPOSE 80 443 8780
ENTRYPOINT ["/usr/bin/postern"]
CMD ["serve", "--config", "/etc/postern/postern.yaml"]
