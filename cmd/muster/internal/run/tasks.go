package run

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/input"
)

const defaultBlock = 1 << 20

// taskSource is the open input of a job.
type taskSource struct {
	next    func() (client.Task, error)
	size    int // 0 if it is not known
	headers []input.Header
	close   func()
	// onEmpty, if it is set, is called when the input ends before its first task.
	onEmpty func()
}

// all numbers the tasks from 1.
func (s *taskSource) all() iter.Seq2[client.Task, error] {
	return func(yield func(client.Task, error) bool) {
		for number := uint64(1); ; number++ {
			task, err := s.next()
			task.Number = number
			if number == 1 && errors.Is(err, io.EOF) && s.onEmpty != nil {
				s.onEmpty()
			}
			if errors.Is(err, io.EOF) || !yield(task, err) || err != nil {
				return
			}
		}
	}
}

func (o *options) openValues(sources []input.Source, stdin io.Reader, notify func(string)) (*taskSource, error) {
	in := &o.input
	perTask := cmp.Or(in.perTask(), count{in.maxLines.n, in.maxLines.n > 0})
	read := input.Options{
		Delimiter: input.Unescape(in.delimiter), EndMark: in.endMark, SkipFirst: in.skipFirst, SkipBlank: in.skipBlank,
		Continued: in.maxLines.n > 0,
		Colsep:    in.colsep, CSV: in.csv, Link: in.link, Shuffle: in.shuffle, PerTask: perTask.n, Notify: notify,
	}
	if in.null {
		read.Delimiter = "\x00"
	}
	switch in.header {
	case "", "0":
	case ":", "1":
		read.Header, read.Wanted = true, o.namesInTemplates()
	default:
		return nil, fmt.Errorf("--header takes a colon, as in --header : (not %q)", in.header)
	}
	trim := strings.ToLower(in.trim)
	if trim == "" && (in.csv || in.colsep != "" || read.Header && !slices.ContainsFunc(sources, func(s input.Source) bool { return s.File == "" })) {
		trim = "lr"
	}
	if !slices.Contains([]string{"", "n", "l", "r", "lr", "rl"}, trim) {
		return nil, fmt.Errorf("--trim takes n, l, r or lr (not %q)", in.trim)
	}
	read.Trim = input.Trim{Left: strings.Contains(trim, "l"), Right: strings.Contains(trim, "r")}

	reader, err := input.Open(sources, stdin, read)
	if err != nil {
		return nil, err
	}
	o.command.Columns = reader.Columns()
	source := &taskSource{headers: reader.Headers(), close: reader.Close, next: func() (client.Task, error) {
		args, err := reader.Next()
		if perTask.set && perTask.n == 0 {
			args = nil
		}
		return client.Task{Args: args}, err
	}}
	if size, known := reader.Size(); known {
		source.size = size
	}
	return source, nil
}

// namesInTemplates lists what stands between braces and could name a column, with and without a modifier.
func (o *options) namesInTemplates() []string {
	c, v := &o.command, &o.job.Varying
	texts := slices.Concat(c.Words, c.TransferFiles, c.Returns, c.Inputs, c.Outputs,
		[]string{c.Stdout, c.Stderr, c.Workdir, c.Prefer, o.output.tagString, v.CPUs, v.Memory, v.GPUs, v.Timeout, v.Estimate})
	var names []string
	for _, match := range regexp.MustCompile(`(\$?)\{([^{}$]*\pL[^{}$]*)\}`).FindAllStringSubmatch(strings.Join(texts, " "), -1) {
		name := strings.TrimSpace(match[2])
		if match[1] == "" {
			names = append(names, name)
			if end := strings.IndexAny(name, "./%#:+"); end > 0 {
				names = append(names, name[:end])
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (o *options) openBlocks(sources []input.Source, stdin io.Reader) (*taskSource, error) {
	in, p := &o.input, &o.pipe
	cutting := input.BlockOptions{
		Size: cmp.Or(p.block, defaultBlock), RecordStart: input.Unescape(p.start), RecordEnd: input.Unescape(p.end),
		Lines: in.maxLines.n, Records: in.perTask().n, SkipFirst: in.skipFirst, RemoveSeparators: p.removeSeparators,
	}
	if p.start == "" && !p.endSet {
		cutting.RecordEnd = "\n"
	}
	if in.header == ":" {
		cutting.HeaderLines = 1
	} else if in.header != "" {
		lines, err := strconv.ParseUint(in.header, 10, 31)
		if err != nil {
			return nil, fmt.Errorf("with --pipe, --header takes a colon or a number of lines (not %q)", in.header)
		}
		cutting.HeaderLines = int(lines)
	}

	if len(sources) == 0 {
		sources = []input.Source{{File: "-"}}
	}
	var files []io.ReadCloser
	var readers []io.Reader
	source := &taskSource{close: func() {
		for _, file := range files {
			_ = file.Close() // only read from
		}
	}}
	for _, s := range sources {
		if s.File == "" {
			source.close()
			return nil, errors.New("--pipe cuts up standard input or the files of -a, so values after ::: cannot apply")
		}
		file, err := input.OpenFile(s.File, stdin)
		if err != nil {
			source.close()
			return nil, err
		}
		files, readers = append(files, file), append(readers, file)
	}
	blocks := input.NewBlocks(io.MultiReader(readers...), cutting)
	source.next = func() (client.Task, error) {
		block, err := blocks.Next()
		return client.Task{Stdin: block}, err
	}
	return source, nil
}

// blameHeaders adds to a message about columns the lines that they were read from.
func (s *taskSource) blameHeaders(err error) error {
	if len(s.headers) == 0 || !strings.Contains(err.Error(), "column") {
		return err
	}
	var places []string
	for _, h := range s.headers {
		places = append(places, h.Place)
	}
	return fmt.Errorf("%w (from %s)", err, strings.Join(places, " and "))
}
