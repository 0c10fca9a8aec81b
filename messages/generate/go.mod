module github.com/muster/muster/messages/generate

go 1.26.0

tool (
	github.com/gogo/protobuf/protoc-gen-gogofaster
	google.golang.org/protobuf/cmd/protoc-gen-go
)

require (
	github.com/bufbuild/protocompile v0.14.1
	google.golang.org/protobuf v1.36.12
)

require (
	github.com/gogo/protobuf v1.3.2 // indirect
	golang.org/x/sync v0.8.0 // indirect
)
