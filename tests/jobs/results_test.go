package jobs

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
)

// table is `muster results` without the columns seconds and peak_memory, which it checks for numbers.
func (c *cluster) table(job string) (rows []string) {
	c.T.Helper()
	records, err := csv.NewReader(strings.NewReader(c.Must("results", job))).ReadAll()
	if err != nil {
		c.T.Fatal(err)
	}
	at := slices.Index(records[0], "seconds")
	for _, record := range records {
		state := record[at-2]
		if _, err := strconv.ParseFloat(record[at], 64); (err == nil) != (state == client.Succeeded || state == client.Failed) {
			c.T.Fatalf("the seconds do not suit the state in %q", record)
		}
		rows = append(rows, strings.Join(slices.Delete(record, at, at+2), "|"))
	}
	return rows
}

func (c *cluster) objects(job string) (rows []map[string]any) {
	c.T.Helper()
	if err := json.Unmarshal([]byte(c.Must("results", job, "--format", "json")), &rows); err != nil {
		c.T.Fatal(err)
	}
	return rows
}

func sameRows(t *testing.T, got []string, want ...string) {
	t.Helper()
	same(t, "the table", strings.Join(got, "\n"), strings.Join(want, "\n"))
}

func TestResultsHasARowForEachTaskInAnyState(t *testing.T) {
	c := working(t)
	c.Write("in.csv", "\ufefflr,State,=x,lr\r\n-1.5,0,=1+1,a\r\n2,3,\"x,\"\"y\"\"\",b\r\n3,wait,,c\r\n4,0,,d\r\n")
	job := c.Submit("-j", "1", "--csv", "--header", ":", "-a", "in.csv", `echo >>ran; [ {2} = wait ] && sleep 600; printf '%s\n' {3} {1}; exit {2}`)
	c.awaitStarts(3)
	header, first, second := "task|lr|input_State|'=x|lr_2|state|exit_code|error|output",
		"1|-1.5|0|'=1+1|a|succeeded|0||'=1+1\n-1.5", `2|2|3|x,"y"|b|failed|3|exit 3|x,"y"`+"\n2"
	c.awaitStatus(job, "has a failure", func(s client.JobStatus) bool { return s.Failed == 1 && s.Running == 1 })
	sameRows(t, c.table(job), header, first, second, "3|3|wait||c|running|||", "4|4|0||d|waiting|||")
	c.Must("cancel", "--kill", job)
	sameRows(t, c.table(job), header, first, second, "3|3|wait||c|cancelled|||", "4|4|0||d|cancelled|||")

	rows := c.objects(job)
	same(t, "an input in JSON", rows[0]["=x"], "=1+1")
	same(t, "an output in JSON", rows[0]["output"], "=1+1\n-1.5")
	same(t, "a row with no result", fmt.Sprint(rows[3]),
		"map[=x: error:<nil> exit_code:<nil> input_State:0 lr:4 lr_2:d output:<nil> peak_memory:<nil> seconds:<nil> state:cancelled task:4]")
	c.refused("use csv or json", "results", job, "--format", "xml")
}

func TestResultsIsAsWideAsItsWidestTask(t *testing.T) {
	c := idle(t)
	c.Write("ragged", numbers(1, 2500)+"a b c\n")
	job := c.Submit("--colsep", " ", "-a", "ragged", "echo")
	rows := c.table(job)
	same(t, "the number of rows", len(rows), 2502)
	sameRows(t, []string{rows[0], rows[1025], rows[2501]},
		"task|arg1|arg2|arg3|state|exit_code|error|output", "1025|1025|||waiting|||", "2501|a|b|c|waiting|||")
}

func TestResultsKeepsLongAndBinaryOutput(t *testing.T) {
	c := working(t)
	job := c.finish(0, ":::", "seq 100000", `printf 'a\377\033\r\n'`, `printf 'a\n\n'`, "true")
	long := strings.TrimSuffix(numbers(1, 100_000), "\n")
	for i, want := range []string{long, `a\xff\x1b`, "a\n", ""} {
		row := c.table(job)[i+1]
		same(t, "a cell", row[strings.LastIndex(row, "|")+1:], want)
	}
	rows := c.objects(job)
	same[any](t, "long output", rows[0]["output"], long)
	same(t, "binary output", rows[1]["output_base64"], "Yf8b")
	same(t, "no output", rows[3]["output"], "")
}

func TestAFunctionsValuesAreShownAsJSON(t *testing.T) {
	c := idle(t)
	type question struct{ N int }
	f := client.Define("root", func(_ context.Context, q question) (map[int]float64, error) {
		if q.N == 0 {
			return nil, errors.New("no zero, please")
		}
		return map[int]float64{q.N: math.Sqrt(float64(q.N))}, nil
	})
	e, err := client.StartExecutor(t.Context(), executor.Config{Driver: c.Address, SecretFile: c.SecretFile()}, f)
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	for range client.AsCompleted(t.Context(), c.Client(), f, slices.Values([]question{{100}, {-1}, {0}})) {
		c.Run("wait", "1") // the job is cancelled if this loop is left before its end
	}

	logs := c.Run("logs", "1", "--tail", "1")
	same(t, "the values", logs.Stdout, `{"100":10}`+"\n"+`{"-1":"NaN"}`+"\n")
	same(t, "the error", logs.Stderr, "task 3: no zero, please\n")
	same(t, "the CBOR", c.Must("logs", "1", "--task", "1", "--raw"), "\xa1\x18\x64\xfb\x40\x24\x00\x00\x00\x00\x00\x00")
	mentions(t, c.Must("logs", "1", "--task", "1", "--json"), `"value":{"100":10}`, `"stdout_base64":"oRhk+0AkAAAAAAAA"`)
	sameRows(t, c.table("1"), "task|input|state|exit_code|error|output",
		`1|{"N":100}|succeeded|||{"100":10}`, `2|{"N":-1}|succeeded|||{"-1":"NaN"}`, `3|{"N":0}|failed||no zero, please|`)
	row := c.objects("1")[0]
	same(t, "a row in JSON", fmt.Sprint(row["input"], row["output"]), "map[N:100] map[100:10]")
	mentions(t, c.Must("show", "1", "2"), "function root", `input {"N":-1}`)
	c.refused("calls the function root", "show", "1", "2", "--script")
}
