package kubeapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/goccy/go-yaml"
)

// DecodeYAML reads one document of YAML or JSON into each of the values, by their JSON tags. An empty text leaves
// them as they are. Errors never quote the text, which may hold credentials.
func DecodeYAML(text []byte, values ...any) error {
	var document any
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var next any
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return errors.New(yaml.FormatError(err, false, false))
		}
		if next != nil && document != nil {
			return errors.New("it has several documents, and only one is expected")
		} else if next != nil {
			document = next
		}
	}
	asJSON, err := json.Marshal(document)
	for _, value := range values {
		if err == nil {
			decoder := json.NewDecoder(bytes.NewReader(asJSON))
			decoder.UseNumber()
			err = decoder.Decode(value)
		}
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return fmt.Errorf("%s cannot be of the type %s", mismatch.Field, mismatch.Value)
	} else if ok {
		return errors.New("it is not a mapping of keys to values")
	}
	return err
}
