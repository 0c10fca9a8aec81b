package shortage

import (
	"errors"
	"os"
)

// NewBlobFile makes a file with no name on the temporary disk, so that its room is freed however the process ends.
func NewBlobFile() (*os.File, error) {
	file, err := os.CreateTemp("", "muster-blob-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
