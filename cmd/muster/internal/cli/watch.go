package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

const (
	watchEvery = 500 * time.Millisecond
	// maxWatchedTasks bounds a list of tasks that is fetched again and again.
	maxWatchedTasks = 10_000
)

// A view writes what `muster status` shows now, and reports whether that is of a job that has ended.
// It passes all that it shows to note, but for times that grow by themselves.
type view func(ctx context.Context, w io.Writer, note func(any)) (ended bool, err error)

// watch shows a view until its job ends, through restarts of the driver.
func watch(ctx context.Context, env *shell.Env, show view, asJSON bool) error {
	const lost = "lost the driver; waiting for it to return"
	frames := output.Frames{To: os.Stdout}
	redraws := frames.Redraws() && !asJSON
	var shownText, shownFacts string
	for away := false; ; {
		var text, facts strings.Builder
		began := time.Now()
		ended, err := show(ctx, &text, func(fact any) { _ = json.NewEncoder(&facts).Encode(fact) }) // to memory
		wasAway := away
		away = errors.Is(err, client.ErrUnreachable)
		switch {
		case away && redraws:
			began, err = time.Now(), frames.Show(lost+"\n"+shownText, false)
		case away:
			if began, err = time.Now(), nil; !wasAway {
				env.Say(lost)
			}
		case err != nil || !redraws && facts.String() == shownFacts && shownText != "":
		case asJSON:
			shownText, shownFacts = text.String(), facts.String()
			_, err = fmt.Print(shownText)
		default:
			shownText, shownFacts = text.String(), facts.String()
			err = frames.Show(shownText, ended)
		}
		if err != nil || ended && !away {
			return err
		}
		if err := output.RestAfter(ctx, began, watchEvery); err != nil {
			return err
		}
	}
}
