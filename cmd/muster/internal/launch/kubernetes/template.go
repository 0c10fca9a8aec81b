package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/cmd/muster/internal/launch/kubernetes/kubeapi"
	"github.com/muster/muster/cmd/muster/internal/launch/sizing"
)

const (
	// executorContainer is the container that runs the executor. If none has this name, the first does.
	executorContainer = "executor"
	// A pod with no limit would offer all of its node, and share that with the next pod.
	defaultCPUs, defaultMemory = "1", "2Gi"
	nvidiaGPU, amdGPU          = "nvidia.com/gpu", "amd.com/gpu"
	secretVolume, secretDir    = "muster-secret", "/var/run/secrets/muster"
)

// object is a JSON object. The user's template is edited in this form, so that what muster does not know of it stays.
type object = map[string]any

// child returns a member that is an object, which it adds if need be.
func child(parent object, key string) object {
	member, ok := parent[key].(object)
	if !ok {
		member = object{}
		parent[key] = member
	}
	return member
}

func appendTo(parent object, key string, item any) {
	list, _ := parent[key].([]any) // nil if there is none yet
	parent[key] = append(list, item)
}

func setDefault(parent object, key string, value any) {
	if parent[key] == nil {
		parent[key] = value
	}
}

// templateFields are those that the launcher reads or adds to. Decoding them checks their types.
type templateFields struct {
	Kind     string
	Metadata struct {
		Namespace           string
		Labels, Annotations map[string]string
		OwnerReferences     []object
	}
	Spec struct {
		Containers                        []containerFields
		Volumes                           []object
		Resources                         resources
		RestartPolicy, ServiceAccountName string
		ActiveDeadlineSeconds             uint32
	}
}

type containerFields struct {
	Name, Image   string
	Command, Args []string
	VolumeMounts  []object
	Resources     resources
}

type resources struct{ Limits, Requests map[string]quantity }

// Template is the pod that a launcher creates copies of.
type Template struct {
	pod object
	// executor is the container within pod that runs the executor.
	executor  object
	namespace string
	shape     sizing.Shape
}

// Overrides replace parts of a template, where they are not zero.
type Overrides struct {
	Image      string
	CPUs, GPUs int
	// Memory is in bytes.
	Memory uint64
}

// ParseTemplate reads a pod in YAML or JSON, which may be partial or empty, and completes it.
func ParseTemplate(text []byte, o Overrides) (*Template, error) {
	var fields templateFields
	t := new(Template)
	if err := kubeapi.DecodeYAML(text, &fields, &t.pod); err != nil {
		return nil, err
	}
	if t.pod == nil {
		t.pod = object{}
	}
	given, err := t.findExecutor(&fields)
	switch {
	case fields.Kind != "" && fields.Kind != "Pod":
		return nil, fmt.Errorf("it is a %s, and must be a Pod", fields.Kind)
	case err != nil:
		return nil, err
	case cmp.Or(fields.Spec.RestartPolicy, "Never") != "Never":
		return nil, errors.New("its restartPolicy must be Never, or an idle executor could not leave")
	case len(given.Args) > 0 || len(given.Command) > 0 && !strings.Contains(given.Command[len(given.Command)-1], "muster"):
		return nil, errors.New("the launcher writes the executor's args, and a command must end with the path of muster; give further options after --")
	case o.Image == "" && given.Image == "":
		return nil, errors.New("the pods need an image with muster in it; give --image")
	}
	t.namespace = fields.Metadata.Namespace
	t.pod["apiVersion"], t.pod["kind"] = "v1", "Pod"
	t.executor["image"] = cmp.Or(o.Image, given.Image)
	setDefault(t.executor, "name", executorContainer)
	setDefault(t.executor, "terminationMessagePolicy", "FallbackToLogsOnError") // so that a failed pod's status says why
	if len(given.Command) == 0 {
		t.executor["command"] = []string{"muster"}
	}
	spec := child(t.pod, "spec")
	spec["restartPolicy"] = "Never"
	setDefault(spec, "enableServiceLinks", false)
	if fields.Spec.ServiceAccountName == "" { // tasks get no way into Kubernetes unless the user names one
		setDefault(spec, "automountServiceAccountToken", false)
	}
	t.shape.Lifetime = time.Duration(fields.Spec.ActiveDeadlineSeconds) * time.Second
	return t, t.setSize(given.Resources, fields.Spec.Resources, o)
}

// findExecutor sets t.executor, and returns what the user wrote in it.
func (t *Template) findExecutor(fields *templateFields) (containerFields, error) {
	spec, given := child(t.pod, "spec"), fields.Spec.Containers
	if len(given) == 0 {
		t.executor = object{}
		spec["containers"] = []any{t.executor}
		return containerFields{}, nil
	}
	i := max(0, slices.IndexFunc(given, func(c containerFields) bool { return c.Name == executorContainer }))
	if containers, _ := spec["containers"].([]any); i < len(containers) {
		t.executor, _ = containers[i].(object)
	}
	if t.executor == nil {
		return given[i], errors.New("spec.containers must be a list of containers")
	}
	return given[i], nil
}

// setSize makes the executor offer its container's limit of each resource. Failing that, it is the pod's limit, or a request.
func (t *Template) setSize(container, pod resources, o Overrides) error {
	own := child(t.executor, "resources")
	settle := func(name string, override uint64, preset quantity) (int64, error) {
		amount := cmp.Or(container.Limits[name], pod.Limits[name], container.Requests[name], pod.Requests[name])
		if override > 0 {
			amount, preset = "", quantity(strconv.FormatUint(override, 10))
		}
		if amount == "" && preset != "" {
			amount = preset
			child(own, "limits")[name], child(own, "requests")[name] = amount, amount
		}
		whole, err := cmp.Or(amount, "0").ceiling()
		if err != nil {
			return 0, fmt.Errorf("its %s: %w", name, err)
		}
		return whole, nil
	}
	gpu := nvidiaGPU
	if container.Limits[amdGPU] != "" {
		gpu = amdGPU
	}
	var errs [3]error
	t.shape.CPUs, errs[0] = settle("cpu", uint64(o.CPUs), defaultCPUs)
	t.shape.Memory, errs[1] = settle("memory", o.Memory, defaultMemory)
	t.shape.GPUs, errs[2] = settle(gpu, uint64(o.GPUs), "")
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	// Kubernetes reads 512m as thousandths of a byte, and no container starts in less than a few MiB.
	if t.shape.CPUs < 1 || t.shape.Memory < 1<<20 {
		return fmt.Errorf("a pod with %d cpus and %d bytes of memory can run nothing; write sizes with a unit, such as 512Mi", t.shape.CPUs, t.shape.Memory)
	}
	return nil
}

// mountSecret shows a Secret to the executor as a file, and returns the file's path.
func (t *Template) mountSecret(name string) string {
	items := []object{{"key": secretKey, "path": secretKey}}
	appendTo(child(t.pod, "spec"), "volumes", object{"name": secretVolume, "secret": object{"secretName": name, "items": items}})
	appendTo(t.executor, "volumeMounts", object{"name": secretVolume, "mountPath": secretDir, "readOnly": true})
	return secretDir + "/" + secretKey
}

// instance returns the pod to create, which is valid until the next call. Its owner may be nil.
func (t *Template) instance(name string, labels map[string]string, owner object, args []string) object {
	escaped := make([]string, len(args))
	for i, arg := range args {
		escaped[i] = strings.ReplaceAll(arg, "$", "$$") // Kubernetes would expand $(NAME)
	}
	t.executor["args"] = escaped
	given := child(t.pod, "metadata")
	for key, value := range labels {
		child(given, "labels")[key] = value
	}
	child(given, "annotations")[containerAnnotation] = t.executor["name"]
	metadata, pod := maps.Clone(given), maps.Clone(t.pod)
	metadata["name"], pod["metadata"] = name, metadata
	for _, key := range []string{"namespace", "generateName", "uid", "resourceVersion"} { // as in the output of kubectl get
		delete(metadata, key)
	}
	if owner != nil {
		appendTo(metadata, "ownerReferences", owner)
	}
	return pod
}
