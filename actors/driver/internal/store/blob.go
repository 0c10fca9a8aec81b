package store

import (
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/muster/muster/messages"
)

const (
	maxBlobName       = 128
	contentNameLength = 64
	hexDigits         = "0123456789abcdef"
	lettersAndDigits  = hexDigits + "ghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// isBlobName and IsShared use no regexp, since compiling one would slow every start of muster.
func isBlobName(name string) bool {
	return name != "" && len(name) <= maxBlobName && strings.Contains(lettersAndDigits, name[:1]) && strings.Trim(name, lettersAndDigits+"._-") == ""
}

// IsShared reports whether a blob is named by its content, so that jobs may share it.
func IsShared(name string) bool {
	return len(name) == contentNameLength && strings.Trim(name, hexDigits) == ""
}

// isKept reports whether a blob stays until it is freed, although no record may name it. A Python
// program uploads such values, and may pass them to calls of a later job.
func isKept(name string) bool { return strings.HasPrefix(name, messages.KeptPrefix) }

// Blob is a byte string that is too long for a record. It stays readable until it is closed.
type Blob interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// A blobSet holds the blobs of one job. A blob is loose from its arrival until a record claims it.
// Names have passed checkBlobName. Everything is safe for concurrent use.
type blobSet interface {
	// put stores all of r or nothing, and does not read r if the set has the blob.
	put(name string, r io.Reader) error
	// adopt is put for an unlinked file, which it closes or keeps unless it fails.
	adopt(name string, file *os.File) error
	// link reports whether the set has the blob, after taking one that is named by its content from another job.
	link(name string) (bool, error)
	// open returns ErrNoBlob if the set has no such blob.
	open(name string) (Blob, error)
	// wantsClaims reports whether it is worth decoding tasks for the blobs that they name.
	wantsClaims() bool
	// claim keeps a blob for a record that names it.
	claim(name string)
	// discard gives up a blob if it is loose.
	discard(name string)
	// free gives up a blob although a record has claimed it, unless jobs share it.
	free(name string)
	// names lists them all, as far as it can.
	names() []string
	// setEnded refuses new blobs and gives up the loose ones, or takes blobs again.
	setEnded(ended bool)
	// close refuses new blobs. Those that are open stay readable.
	close()
}

func checkBlobName(name string) error {
	if !isBlobName(name) {
		return fmt.Errorf("%.140q cannot name a blob: use up to 128 letters, digits, dots, dashes and underscores, starting with a letter or digit", name)
	}
	return nil
}

// PutBlob stores all of r or nothing. The blob and the job are on disk when it returns. If the job
// has the blob already, r is not read. A name of 64 hex digits must stand for the content, since
// other jobs may link to it.
//
// A Memory store frees an input once the tasks that name it are consumed, so there each chunk of
// tasks follows its own PutBlob or LinkBlob, even of a blob that was sent before.
func (j *Job) PutBlob(name string, r io.Reader) error {
	_, err := j.addBlob(name, func() (bool, error) { return true, j.blobs.put(name, r) })
	return err
}

// AdoptBlob is PutBlob for an unlinked file, which a Memory store does not copy. The file is the
// store's if it succeeds, and stays the caller's otherwise.
func (j *Job) AdoptBlob(name string, file *os.File) error {
	_, err := j.addBlob(name, func() (bool, error) { return true, j.blobs.adopt(name, file) })
	return err
}

// LinkBlob reports whether the job has the blob, after taking one that is named by its content from
// any other job that holds it.
func (j *Job) LinkBlob(name string) (bool, error) {
	return j.addBlob(name, func() (bool, error) { return j.blobs.link(name) })
}

func (j *Job) addBlob(name string, add func() (bool, error)) (bool, error) {
	if err := checkBlobName(name); err != nil {
		return false, err
	}
	j.mu.Lock()
	spec, err := j.state.spec, j.running()
	j.mu.Unlock()
	if err != nil {
		return false, err
	}
	if added, err := add(); err != nil || !added {
		return false, j.explain(err)
	}
	if isKept(name) || slices.Contains(specBlobs(spec), name) {
		j.blobs.claim(name)
	}
	return true, nil
}

// OpenBlob returns ErrNoBlob if the job has no blob of that name.
func (j *Job) OpenBlob(name string) (Blob, error) {
	if err := checkBlobName(name); err != nil {
		return nil, err
	}
	j.mu.Lock()
	err := j.usable()
	j.mu.Unlock()
	if err != nil {
		return nil, err
	}
	blob, err := j.blobs.open(name)
	return blob, j.explain(err)
}

// BlobNames lists the job's blobs.
func (j *Job) BlobNames() []string { return j.blobs.names() }

// DropBlobs gives up blobs that no record will name, such as the output of an attempt that lost to
// its copy. The job's end does the same for all such blobs.
func (j *Job) DropBlobs(names []string) {
	for _, name := range names {
		j.blobs.discard(name)
	}
}

// FreeInputs deletes blobs that tasks take as their data or as results, once all that was written so far is durable.
func (j *Job) FreeInputs(names []string) {
	for _, name := range names {
		if isBlobName(name) {
			j.blobs.free(name)
		}
	}
}

// freeInput does what a well-formed record's flagFreesInput asks.
func freeInput(blobs blobSet, rec record) {
	flags := fields{rest: rec.payload}
	if rec.kind != kindResult || flags.number()&(flagFreesInput|flagFailed|flagSuperseded) != flagFreesInput {
		return
	}
	var result messages.TaskResult
	var input messages.TaskInput
	found, err := decodeResult(rec.payload)
	if err == nil && result.Unmarshal(found.encoded) == nil && input.Unmarshal(result.Input) == nil && input.Data != nil && isBlobName(input.Data.Blob) {
		blobs.free(input.Data.Blob)
	}
}

func claimBlobs(blobs blobSet, rec record) {
	for _, names := range namesByTask(rec) {
		for _, name := range names {
			blobs.claim(name)
		}
	}
}

// namesByTask has the blobs that a well-formed record names, by the index of their task.
func namesByTask(rec record) map[uint64][]string {
	flags := fields{rest: rec.payload}
	if rec.kind != kindTasks && rec.kind != kindResult || flags.number()&flagBlobs == 0 {
		return nil
	}
	names := map[uint64][]string{}
	if rec.kind == kindTasks {
		tasks, _ := decodeTasks(rec.payload)
		for index, input := range tasks.inputs() {
			names[index] = inputBlobs(input)
		}
		return names
	}
	var result messages.TaskResult
	if found, err := decodeResult(rec.payload); err == nil && result.Unmarshal(found.encoded) == nil {
		names[found.index] = blobNames(outcomeData(&result.Outcome))
	}
	return names
}

// inputBlobs finds none in a malformed input, whose task fails when it is launched.
func inputBlobs(encoded []byte) []string {
	var input messages.TaskInput
	if input.Unmarshal(encoded) != nil {
		return nil
	}
	if input.Node == nil {
		return blobNames(allData(input.Files, input.Data))
	}
	var stage messages.Stage
	if stage.Unmarshal(input.Node.Stage) == nil && stage.Function != nil {
		input.Files = append(input.Files, stage.Function.Broadcasts...)
	}
	names := blobNames(allData(input.Files, input.Data, input.Node.Declared))
	for i := range input.Parts {
		if name := input.Parts[i].Blob; name != "" {
			names = append(names, name)
		}
	}
	return names
}

func specBlobs(spec *messages.JobSpec) []string {
	var files []messages.File
	if command := spec.Work.Command; command != nil {
		files = command.BaseFiles
	} else if function := spec.Work.Function; function != nil {
		files = function.Broadcasts
	} else if python := spec.Work.Python; python != nil {
		return blobNames(allData(nil, python.Setup))
	}
	return blobNames(allData(files))
}

func outcomeData(o *messages.Outcome) iter.Seq[*messages.Data] {
	return allData(o.Files, o.Stdout, o.Stderr, o.Value)
}

func allData(files []messages.File, others ...*messages.Data) iter.Seq[*messages.Data] {
	return func(yield func(*messages.Data) bool) {
		for _, data := range others {
			if data != nil && !yield(data) {
				return
			}
		}
		for i := range files {
			if !yield(&files[i].Data) {
				return
			}
		}
	}
}

func blobNames(all iter.Seq[*messages.Data]) (names []string) {
	for data := range all {
		if data.Blob != "" {
			names = append(names, data.Blob)
		}
	}
	return names
}
