package kubernetes

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestQuantities(t *testing.T) {
	const invalid = -1
	for text, want := range map[quantity]int64{
		"2": 2, "010": 10, "500m": 1, "2000m": 2, "2001m": 3, "0.1": 1, ".5Ki": 512, "1.": 1, "+1k": 1000, "1n": 1, "1.5Gi": 3 << 29, "129M": 129e6,
		"129e6": 129e6, "1E": 1e18, "1E3": 1000, "7Ei": 7 << 60, "0": 0,
		"8Ei": invalid, "-1": invalid, "1K": invalid, "1GB": invalid, "Gi": invalid, "1e999": invalid, "1/2": invalid, "0x10": invalid, "": invalid,
	} {
		if got, err := text.ceiling(); (err != nil) != (want == invalid) || err == nil && got != want {
			t.Errorf("%q is %d (%v), want %d", text, got, err, want)
		}
	}
}

func TestWhatAPodOffers(t *testing.T) {
	for _, c := range []struct {
		spec               string
		overrides          Overrides
		cpus, memory, gpus int64
		resources          string
	}{
		{"{}", Overrides{}, 1, 2 << 30, 0, `{"limits":{"cpu":"1","memory":"2Gi"},"requests":{"cpu":"1","memory":"2Gi"}}`},
		{"{containers: [{resources: {limits: {cpu: 4, memory: 1Gi}, requests: {cpu: 1}}}]}", Overrides{}, 4, 1 << 30, 0, `{"limits":{"cpu":4,"memory":"1Gi"},"requests":{"cpu":1}}`},
		{"{containers: [{resources: {requests: {cpu: 1.5, memory: 1G}}}]}", Overrides{}, 2, 1e9, 0, `{"requests":{"cpu":1.5,"memory":"1G"}}`},
		{"{resources: {limits: {cpu: 8, memory: 1Gi}}}", Overrides{}, 8, 1 << 30, 0, `{}`},
		{
			"{containers: [{name: proxy}, {name: executor, resources: {limits: {amd.com/gpu: 1}, requests: {cpu: 8, memory: 1Gi}}}]}", Overrides{CPUs: 2, GPUs: 3}, 2, 1 << 30, 3,
			`{"limits":{"amd.com/gpu":"3","cpu":"2"},"requests":{"amd.com/gpu":"3","cpu":"2","memory":"1Gi"}}`,
		},
	} {
		c.overrides.Image = "muster"
		template, err := ParseTemplate([]byte("spec: "+c.spec), c.overrides)
		if err != nil {
			t.Fatalf("%s: %v", c.spec, err)
		}
		resources, _ := json.Marshal(template.executor["resources"])
		if s := template.shape; s.CPUs != c.cpus || s.Memory != c.memory || s.GPUs != c.gpus || string(resources) != c.resources {
			t.Errorf("%s offers %+v with %s", c.spec, s, resources)
		}
	}
}

func TestTemplateIsKept(t *testing.T) {
	template, err := ParseTemplate([]byte(`---
metadata: {namespace: lab, generateName: x-}
spec:
  serviceAccountName: reader
  activeDeadlineSeconds: 3600
  volumes: [{name: data, configMap: {name: data, defaultMode: 0440}}]
  securityContext: {runAsUser: 1000680000}
  containers:
    - {name: main, image: own, command: [tini, --, /opt/muster]}
---
`), Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	template.mountSecret("s")
	template.instance("first", nil, object{"name": "owner"}, nil)
	pod, _ := json.Marshal(template.instance("second", nil, object{"name": "owner"}, []string{"$(A)"}))
	for text, want := range map[string]int{
		`"defaultMode":288`: 1, `"runAsUser":1000680000`: 1, `"image":"own"`: 1, `"/opt/muster"`: 1, `"args":["$$(A)"]`: 1, `"owner"`: 1, `"secretName":"s"`: 1,
		"automount": 0, "generateName": 0, "first": 0,
	} {
		if strings.Count(string(pod), text) != want {
			t.Errorf("want %s %d times in %s", text, want, pod)
		}
	}
	if template.namespace != "lab" || template.shape.Lifetime != time.Hour {
		t.Errorf("it is %+v", template)
	}
}

var badTemplates = map[string]string{
	"- a":                                           "not a mapping",
	"spec: [":                                       "1:",
	"spec: {}\n---\nspec: {}":                       "several documents",
	"spec: {containers: {name: a}}":                 "cannot be of the type object",
	"spec: {containers: [null]}":                    "list of containers",
	"spec: {restartPolicy: Always}":                 "must be Never",
	"metadata: {labels: {a: 1}}":                    "cannot be of the type number",
	"spec: {containers: [{args: [executor]}]}":      "writes the executor's args",
	"spec: {containers: [{command: [sleep, '9']}]}": "the path of muster",
	"spec: {containers: [{resources: {limits: {memory: 4GB}}}]}":  `memory: "4GB" is not an amount`,
	"spec: {containers: [{resources: {limits: {memory: 512m}}}]}": "can run nothing",
}

func TestBadTemplates(t *testing.T) {
	for text, want := range badTemplates {
		if _, err := ParseTemplate([]byte(text), Overrides{Image: "muster"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzTemplate(f *testing.F) {
	for text := range badTemplates {
		f.Add(text)
	}
	f.Add("spec: &a {containers: [{name: executor, resources: {limits: {cpu: 1e1, memory: 1.5Gi}}}]}\nx: {<<: *a}")
	f.Fuzz(func(t *testing.T, text string) {
		template, err := ParseTemplate([]byte(text), Overrides{Image: "muster"})
		if err != nil {
			return
		}
		template.mountSecret("s")
		pod, err := json.Marshal(template.instance("name", map[string]string{idLabel: "id"}, nil, []string{"executor"}))
		if err != nil || !strings.Contains(string(pod), `"args":["executor"]`) || template.shape.CPUs < 1 {
			t.Errorf("it made %s (%v)", pod, err)
		}
	})
}
