version: 2
project_name: postern
dist: .release/dist

builds:
  - main: ./cmd/postern
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=true] # the tag becomes `postern version`
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]

archives:
  - files: [LICENSE, README*, docs/*.md, examples/config/*.yaml, examples/postern.service, examples/kanna/*]

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    description: Policy-driven security proxy for MCP
    maintainer: The Postern authors
    license: Apache-2.0
    section: net
    dependencies: [ca-certificates, passwd]
    contents:
      - {src: examples/postern.service, dst: /usr/lib/systemd/system/postern.service, file_info: {mode: 0644}}
      - {src: examples/kanna/kanna.service, dst: /usr/share/postern/kanna.service, file_info: {mode: 0644}}
      - {src: .release/postern.bash, dst: /usr/share/bash-completion/completions/postern}
      - {src: .release/postern.fish, dst: /usr/share/fish/vendor_completions.d/postern.fish}
      - {src: LICENSE, dst: /usr/share/doc/postern/copyright}
      - {src: docs/*.md, dst: /usr/share/doc/postern/}
      - {src: examples/config/*.yaml, dst: /usr/share/doc/postern/examples/}
    scripts:
      postinstall: .release/postinst
      preremove: .release/prerm
      postremove: .release/postrm

checksum:
  name_template: checksums.txt

release:
  draft: true
  github: {owner: postern-mcp, name: postern}
