// Package poolfile reads pools from a file in the format of Spark's fairscheduler.xml.
package poolfile

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster/muster/scheduler"
)

// maxBytes is far above any real pool file.
const maxBytes = 16 << 20

// Read returns a file's pools. Its errors name the file and the line.
func Read(path string) ([]scheduler.PoolConfig, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the pool file: %w", err)
	}
	defer file.Close()
	decoder := xml.NewDecoder(transform.NewReader(io.LimitReader(file, maxBytes), unicode.BOMOverride(transform.Nop)))
	decoder.CharsetReader = decodeCharset
	pools, err := (&parser{Decoder: decoder}).allocations()
	if err != nil {
		line, _ := decoder.InputPos()
		if syntax := new(xml.SyntaxError); errors.As(err, &syntax) {
			err = errors.New(syntax.Msg)
		}
		return nil, fmt.Errorf("%s, line %d: %w", path, line, err)
	}
	return pools, nil
}

// decodeCharset follows the file's declaration, except that a byte order mark has dealt with UTF-16.
func decodeCharset(label string, input io.Reader) (io.Reader, error) {
	if strings.HasPrefix(strings.ToLower(label), "utf-16") {
		return input, nil
	}
	return charset.NewReaderLabel(label, input)
}

type parser struct{ *xml.Decoder }

// child returns the next element within the current one, or nil at its end.
func (p *parser) child() (*xml.StartElement, error) {
	for {
		token, err := p.Token()
		if err != nil {
			return nil, err
		}
		switch t := token.(type) {
		case xml.StartElement:
			return &t, nil
		case xml.EndElement:
			return nil, nil
		}
	}
}

func is(name xml.Name, wanted string) bool { return strings.EqualFold(name.Local, wanted) }

func (p *parser) allocations() (pools []scheduler.PoolConfig, err error) {
	root, err := p.child()
	if errors.Is(err, io.EOF) || root != nil && is(root.Name, "pool") {
		return nil, errors.New("expected <allocations> with <pool> elements in it")
	} else if err != nil {
		return nil, err
	}
	for {
		element, err := p.child()
		if err != nil || element == nil {
			return pools, err
		}
		if !is(element.Name, "pool") {
			return nil, fmt.Errorf("expected <pool>, not <%s>", element.Name.Local)
		}
		// These are Spark's defaults for a pool that the file names.
		pool := scheduler.PoolConfig{Mode: scheduler.FIFO, Weight: 1}
		for _, attribute := range element.Attr {
			if is(attribute.Name, "name") {
				pool.Name = strings.TrimSpace(attribute.Value)
			}
		}
		if pool.Name == "" {
			return nil, errors.New(`a pool needs a name, as in <pool name="etl">`)
		}
		if slices.ContainsFunc(pools, func(other scheduler.PoolConfig) bool { return other.Name == pool.Name }) {
			return nil, fmt.Errorf("the pool %q is named twice", pool.Name)
		}
		if err := p.settings(&pool); err != nil {
			return nil, fmt.Errorf("pool %q: %w", pool.Name, err)
		}
		pools = append(pools, pool)
	}
}

func (p *parser) settings(pool *scheduler.PoolConfig) error {
	for {
		element, err := p.child()
		if err != nil {
			return err
		}
		if element == nil {
			return checkShares(pool)
		}
		var text string
		if err := p.DecodeElement(&text, element); err != nil {
			return err
		}
		if err := set(pool, element.Name, strings.TrimSpace(text)); err != nil {
			return err
		}
	}
}

func checkShares(pool *scheduler.PoolConfig) error {
	if pool.MaxShare > 0 && pool.MaxShare < pool.MinShare {
		return fmt.Errorf("<maxShare> is %d, and must be at least <minShare>, which is %d", pool.MaxShare, pool.MinShare)
	}
	return nil
}

var settingNames = []string{"schedulingMode", "weight", "minShare", "maxShare", "preemptible"}

func set(pool *scheduler.PoolConfig, name xml.Name, text string) error {
	whole := func(to *int, least int64) error {
		n, err := strconv.ParseInt(text, 10, 32)
		if *to = int(n); err != nil || n < least {
			return fmt.Errorf("<%s> is %q, and must be a whole number of at least %d", name.Local, text, least)
		}
		return nil
	}
	switch {
	case !slices.ContainsFunc(settingNames, func(known string) bool { return is(name, known) }):
		return fmt.Errorf("<%s> is not a setting; use one of <%s>", name.Local, strings.Join(settingNames, ">, <"))
	case text == "":
	case is(name, "weight"):
		return whole(&pool.Weight, 1)
	case is(name, "minShare"):
		return whole(&pool.MinShare, 0)
	case is(name, "maxShare"): // 0 could be taken for no cores or for no limit
		if err := whole(&pool.MaxShare, 1); err != nil {
			return fmt.Errorf("%w; leave it out for no limit", err)
		}
	case is(name, "preemptible"):
		if pool.Preemptible = strings.EqualFold(text, "true"); !pool.Preemptible && !strings.EqualFold(text, "false") {
			return fmt.Errorf("<%s> is %q, and must be true or false", name.Local, text)
		}
	case strings.EqualFold(text, "FAIR"):
		pool.Mode = scheduler.FAIR
	case strings.EqualFold(text, "FIFO"):
		pool.Mode = scheduler.FIFO
	default:
		return fmt.Errorf("<%s> is %q, and must be FAIR or FIFO", name.Local, text)
	}
	return nil
}
