// Command generate turns the .proto files of the parent folder into Go, with no protoc.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/pluginpb"
)

const (
	folder      = ".."
	options     = "paths=source_relative"
	gogoOptions = options + ",Mgoogle/protobuf/timestamp.proto=github.com/gogo/protobuf/types"
)

func main() {
	ctx := context.Background()
	err := errors.Join(
		generate(ctx, "protoc-gen-go", options, "frame.proto"),
		generate(ctx, "protoc-gen-gogofaster", gogoOptions, "job.proto", "actors.proto", "status.proto", "service.proto", "inspect.proto", "usage.proto", "blobs.proto", "cluster.proto"),
	)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func generate(ctx context.Context, plugin, parameter string, names ...string) error {
	request, err := compile(ctx, names)
	if err != nil {
		return err
	}
	request.Parameter = &parameter
	input, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	output, err := goCommand(ctx, input, "tool", plugin)
	if err != nil {
		return err
	}
	var response pluginpb.CodeGeneratorResponse
	if err := proto.Unmarshal(output, &response); err != nil {
		return err
	}
	if response.Error != nil {
		return fmt.Errorf("%s: %s", plugin, response.GetError())
	}
	for _, file := range response.GetFile() {
		if err := os.WriteFile(filepath.Join(folder, file.GetName()), []byte(file.GetContent()), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// compile lists each file after those it imports, as plugins expect.
func compile(ctx context.Context, names []string) (*pluginpb.CodeGeneratorRequest, error) {
	if _, err := goCommand(ctx, nil, "mod", "download"); err != nil {
		return nil, err
	}
	gogo, err := goCommand(ctx, nil, "list", "-m", "-f", "{{.Dir}}", "github.com/gogo/protobuf")
	if err != nil {
		return nil, err
	}
	sources := &protocompile.SourceResolver{ImportPaths: []string{folder, strings.TrimSpace(string(gogo))}}
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(sources),
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	files, err := compiler.Compile(ctx, names...)
	if err != nil {
		return nil, err
	}
	request := &pluginpb.CodeGeneratorRequest{FileToGenerate: names}
	listed := map[string]bool{}
	var list func(protoreflect.FileDescriptor)
	list = func(file protoreflect.FileDescriptor) {
		if listed[file.Path()] {
			return
		}
		listed[file.Path()] = true
		for i := range file.Imports().Len() {
			list(file.Imports().Get(i))
		}
		request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(file))
	}
	for _, file := range files {
		list(file)
	}
	return request, nil
}

func goCommand(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	command := exec.CommandContext(ctx, "go", args...)
	command.Stdin = bytes.NewReader(input)
	command.Stderr = os.Stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w", strings.Join(args, " "), err)
	}
	return output, nil
}
