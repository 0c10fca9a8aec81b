version: 2
project_name: muster

builds:
  - main: ./cmd/muster
    # A static binary runs on any host of its platform that `muster launch ssh` copies it to.
    env: [CGO_ENABLED=0]
    targets: [linux_amd64_v1, linux_arm64_v8.0, darwin_amd64_v1, darwin_arm64_v8.0]
    flags: [-trimpath]
    ldflags:
      - -s -w -X github.com/muster/muster/cmd/muster/internal/shell.release=v{{ .Version }}
    mod_timestamp: "{{ .CommitTimestamp }}"

before:
  hooks:
    - .packaging/generate v{{ .Version }}

dist: dist/packages

archives:
  - formats: [tar.gz]
    files:
      - README*
      - docs/*.md
      - { src: dist/generated/completions/*, dst: completions }
      - { src: dist/generated/man/*, dst: man }

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The muster project <muster@example.invalid>
    homepage: https://github.com/muster/muster
    section: utils
    description: |-
      Run many commands in parallel, on one machine or a thousand
      A task scheduler in one binary, with the command line of GNU parallel and
      launchers for ssh, Slurm and Kubernetes.
    dependencies: [passwd]
    suggests: [openssh-client, slurm-client]
    contents:
      - { src: dist/generated/completions/muster.bash, dst: /usr/share/bash-completion/completions/muster }
      - { src: dist/generated/completions/muster.zsh, dst: /usr/share/zsh/vendor-completions/_muster }
      - { src: dist/generated/completions/muster.fish, dst: /usr/share/fish/vendor_completions.d/muster.fish }
      - { src: dist/generated/man/*, dst: /usr/share/man/man1/ }
      - { src: docs/*.md, dst: /usr/share/doc/muster/ }
      - { src: .packaging/*.service, dst: /usr/lib/systemd/system/ }
      - { src: .packaging/muster.default, dst: /etc/default/muster, type: config|noreplace }
    scripts:
      postinstall: .packaging/postinst
      preremove: .packaging/prerm

changelog:
  disable: true
