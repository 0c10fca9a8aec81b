package release

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// parseValues reads one JSON value or several, as `logs --json` prints them.
func parseValues(t testing.TB, text string) (values []any) {
	t.Helper()
	for decoder := json.NewDecoder(strings.NewReader(text)); decoder.More(); {
		var value any
		if err := decoder.Decode(&value); err != nil {
			t.Fatalf("%v in %.2000q", err, text)
		}
		values = append(values, value)
	}
	return values
}

// parseTable reads CSV with a header. Each row maps the names of the columns to its cells.
func parseTable(t testing.TB, text string) (rows []map[string]any) {
	t.Helper()
	records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil || len(records) == 0 {
		t.Fatalf("%.2000q is not a table: %v", text, err)
	}
	for _, record := range records[1:] {
		row := map[string]any{}
		for i, cell := range record {
			row[records[0][i]] = cell
		}
		rows = append(rows, row)
	}
	return rows
}

// facts is what some documents say, flattened, such as "status[0].needs.cpus" with the value 1.
// A later version may add members, so the facts of the release need only be among its own.
type facts map[string]any

func (f facts) add(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			f.add(path+"."+name, member)
		}
	case []map[string]any:
		addList(f, path, value)
	case []any:
		addList(f, path, value)
	default:
		f[path] = value
	}
}

func addList[T any](f facts, path string, list []T) {
	f[path+".length"] = len(list)
	for i, element := range list {
		f.add(fmt.Sprintf("%s[%d]", path, i), element)
	}
}

// missingFrom lists the facts that other lacks or contradicts.
func (f facts) missingFrom(other facts) (missing []string) {
	for _, path := range slices.Sorted(maps.Keys(f)) {
		if value, present := other[path]; !present {
			missing = append(missing, path+" is missing")
		} else if value != f[path] {
			missing = append(missing, fmt.Sprintf("%s is %.200q, but %.200q in the release", path, fmt.Sprint(value), fmt.Sprint(f[path])))
		}
	}
	return missing
}

func TestAMissingFactIsFound(t *testing.T) {
	t.Parallel()
	before, after := facts{}, facts{}
	before.add("job", parse[any](t, `{"id": 1, "name": "a", "needs": {"cpus": 1}, "tasks": [1]}`))
	after.add("job", parse[any](t, `{"id": 2, "name": "a", "needs": {}, "tasks": [1, 2], "added": true}`))
	same(t, "the differences", strings.Join(before.missingFrom(after), "; "),
		`job.id is "2", but "1" in the release; job.needs.cpus is missing; job.tasks.length is "2", but "1" in the release`)
}
