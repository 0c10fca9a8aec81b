package web

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/muster/muster/tests/harness"
)

// browser is one tab of a headless Chromium that can reach only loopback.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// openBrowser fails the test at its end if a script threw or the content security policy refused anything.
func openBrowser(t *testing.T, link string) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(harness.Need(t, "chromium")), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WindowSize(1280, 1000),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.*"))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var watcher sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stop()
		watcher.Wait()
	})
	console := chromedp.Console(ctx)
	watcher.Go(func() {
		for message, err := range console {
			if err != nil {
				return
			}
			if message.Source != "network" && (message.IsException() || message.Type == "error") {
				t.Errorf("console: %s (%s:%d)", message, message.URL, message.Line+1)
			}
		}
	})
	b := &browser{t, ctx}
	b.do(chromedp.Navigate(link))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	check(b.t, chromedp.Do(ctx, steps...))
}

func evaluate[T any](b *browser, script string, args ...any) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(script, args...)))
	check(b.t, err)
	return value
}

func (b *browser) visit(address string) { evaluate[string](b, "location.hash = %q", address) }

// await waits for a condition in JavaScript.
func (b *browser) await(condition string, args ...any) {
	b.t.Helper()
	condition = fmt.Sprintf(condition, args...)
	harness.Eventually(b.t, condition, func() bool { return evaluate[bool](b, "Boolean(%s)", condition) })
}

// sees waits until an element shows all these texts, with white space collapsed.
func (b *browser) sees(selector string, texts ...string) {
	b.t.Helper()
	var shown string
	missing := func(text string) bool { return !strings.Contains(shown, text) }
	defer func() {
		if slices.ContainsFunc(texts, missing) {
			b.t.Logf("%s shows: %s", selector, shown)
		}
	}()
	harness.Eventually(b.t, fmt.Sprintf("%s shows %q", selector, texts), func() bool {
		shown = evaluate[string](b, `(e => e?.checkVisibility() ? e.innerText.replace(/\s+/g, " ") : "")(document.querySelector(%q))`, selector)
		return !slices.ContainsFunc(texts, missing)
	})
}

// tabTo presses Tab until the focus is on a link with this text, or an element with this label.
func (b *browser) tabTo(name string) {
	b.t.Helper()
	for range 200 {
		b.do(chromedp.KeyEvent("\t"))
		if evaluate[string](b, "document.activeElement.ariaLabel ?? document.activeElement.innerText") == name {
			return
		}
	}
	b.t.Fatalf("the keyboard does not reach %q", name)
}

func (b *browser) prefer(theme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	check(b.t, err)
}

// awaitPaint waits until a host's lane has pixels in the colour that the legend gives a state, and returns the middle one.
func (b *browser) awaitPaint(host, state string) (x, y float64) {
	b.t.Helper()
	const script = `(() => {
		const canvas = document.querySelector('lane-plot[aria-label^="%s:"] canvas'), key = document.querySelector(".legend .%s");
		if (!canvas || !key) return [];
		canvas.scrollIntoView({block: "center"});
		const colour = getComputedStyle(key, "::before").backgroundColor, box = canvas.getBoundingClientRect(), found = [];
		const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
		for (let i = 0; i < data.length; i += 4) {
			if (data[i + 3] === 255 && colour === "rgb(" + data.slice(i, i + 3).join(", ") + ")") found.push([i / 4 %% canvas.width, Math.floor(i / 4 / canvas.width)]);
		}
		const at = found.sort((p, q) => p[0] - q[0])[found.length >> 1];
		return at ? [box.left + at[0], box.top + at[1]] : [];
	})()`
	var at []float64
	harness.Eventually(b.t, "the lane of "+host+" shows "+state, func() bool {
		at = evaluate[[]float64](b, script, host, state)
		return len(at) == 2
	})
	return at[0], at[1]
}

// click presses the first link or button within an element that has this text. A live page can move it
// just as the mouse goes down, so a press that misses is kept from the page and repeated.
func (b *browser) click(selector, text string) {
	b.t.Helper()
	const aim = `(find => {
		if (!find()) return [];
		window.press = {hit: false, watch: new AbortController()};
		for (const type of ["pointerdown", "pointerup", "click"]) addEventListener(type, event => {
			if (find()?.contains(event.target)) return void (press.hit = type === "click");
			event.preventDefault();
			event.stopPropagation();
		}, {capture: true, signal: press.watch.signal});
		find().scrollIntoView({block: "nearest"});
		const box = find().getClientRects()[0];
		return [box.left + box.width / 2, box.top + box.height / 2];
	})(() => [...document.querySelectorAll(%q + " :is(a[href], button)")].find(e => e.innerText.replace(/\s+/g, " ").includes(%q)))`
	harness.Eventually(b.t, fmt.Sprintf("%s has %q to click", selector, text), func() bool {
		at := evaluate[[]float64](b, aim, selector, text)
		if len(at) == 0 {
			return false
		}
		b.do(chromedp.MouseClickXY(at[0], at[1]))
		return evaluate[bool](b, "(press.watch.abort(), press.hit)")
	})
}

// lists waits until the rows of a table begin with these words.
func (b *browser) lists(selector, words string) {
	b.t.Helper()
	b.await(`[...document.querySelectorAll(%q + " tbody tr")].map(row => row.innerText.split(/\s/)[0]).join(" ") === %q`, selector, words)
}

// lacks fails if an element shows a text now.
func (b *browser) lacks(selector, text string) {
	b.t.Helper()
	if shown := evaluate[string](b, "document.querySelector(%q).innerText", selector); strings.Contains(shown, text) {
		b.t.Errorf("%s shows %q: %s", selector, text, shown)
	}
}

// offers waits for a command that is ready to copy, and returns its words after "muster".
func (b *browser) offers(start string) []string {
	b.t.Helper()
	const button = `[...document.querySelectorAll(".copyable button")].find(e => e.model.copy.startsWith(%q) && e.model.copy === e.previousSibling.innerText)`
	b.await(button, start)
	return strings.Fields(evaluate[string](b, button+".model.copy", start))[1:]
}

// A step is a part of a test that follows one cluster through its life, since a browser is slow to start.
type step struct {
	name string
	run  func(*harness.Cluster, *browser)
}

func follow(t *testing.T, steps ...step) {
	t.Helper()
	harness.Need(t, "chromium")
	// The page has an address of its own, so that it is the same after a restart of the driver.
	c := harness.StartCluster(t, "--http", harness.OwnLoopback()+":7080", "--executor-timeout", "3s")
	b := openBrowser(t, siteOf(t, c.Driver).link)
	for _, step := range steps {
		if !t.Run(step.name, func(t *testing.T) { step.run(c, &browser{t, b.ctx}) }) {
			return
		}
	}
}
