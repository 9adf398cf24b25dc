//go:build integration

package e2e_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	h "github.com/postern/postern/internal/testenv"
)

// consoleBrowser is a headless Chromium. Any complaint of its own about a page,
// such as a breach of the content security policy, fails the test.
type consoleBrowser struct {
	t   *testing.T
	ctx context.Context //nolint:containedctx // It is how chromedp names a tab.
}

func consoleOpenBrowser(t *testing.T) *consoleBrowser {
	path, err := exec.LookPath("chromium")
	h.Must(t, err)
	// chromedp turns background networking off, and adds --no-sandbox only for root.
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("hide-scrollbars", true),
	})
	ctx, closeBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages, drained := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(drained)
		for message, err := range messages {
			// "network" tells of each page with a status of 400 or more.
			if err == nil && message.Source != "network" && message.Type != chromedp.ConsoleDebug {
				t.Errorf("the browser says of %s: %s", message.URL, message)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		closeBrowser()
		<-drained
	})
	return &consoleBrowser{t: t, ctx: ctx}
}

func consoleRun[T any](b *consoleBrowser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, h.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	h.Must(b.t, err)
	return result
}

func (b *consoleBrowser) open(url string) {
	b.t.Helper()
	consoleRun(b, chromedp.Navigate(url))
}

func (b *consoleBrowser) fill(id, text string) {
	b.t.Helper()
	consoleRun(b, chromedp.SendKeys(chromedp.CSS("#"+id), text))
}

// load does something that leads to a page, and waits until that has the text.
func (b *consoleBrowser) load(step chromedp.Action[chromedp.Void], text string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, h.Patience)
	defer cancel()
	_, err := chromedp.RunResponse(ctx, step)
	h.Must(b.t, err)
	h.Eventually(b.t, "the page shows "+text, func() bool {
		// This fails while a page refreshes itself.
		shown, _ := chromedp.Run(ctx,
			chromedp.Evaluate[string](`document.readyState == "complete" ? document.body.innerText : ""`))
		return strings.Contains(shown, text)
	})
}

func (b *consoleBrowser) click(selector, text string) {
	b.t.Helper()
	b.load(chromedp.Click(chromedp.CSS(selector)), text)
}

const consoleFaults = `[
	document.documentElement.scrollWidth > innerWidth && "scrolls sideways",
	document.querySelector("u") && "has planted markup",
	document.querySelectorAll("h1").length != 1 && "has not one h1",
	...[...document.querySelectorAll("input:not([type=hidden]), select")].map(c => !c.labels.length && !c.ariaLabel && c.name + " has no label"),
].filter(Boolean).join("; ")`

// inspect checks the page in each look, and leaves screenshots for go test -artifacts.
func (b *consoleBrowser) inspect(name string) {
	b.t.Helper()
	for _, look := range []struct {
		name, scheme, text string
		width              int64
	}{
		{"phone", "light", "rgb(23, 27, 38)", 390}, {"dark", "dark", "rgb(231, 234, 240)", 1200},
		{"light", "light", "rgb(23, 27, 38)", 1200},
	} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		})
		h.Must(b.t, err)
		consoleRun(b, chromedp.EmulateViewport(look.width, 640))
		if faults := consoleRun(b, chromedp.Evaluate[string](consoleFaults)); faults != "" {
			b.t.Errorf("%s, %s: %s", name, look.name, faults)
		}
		if color := consoleRun(b,
			chromedp.Evaluate[string](`getComputedStyle(document.body).color`)); color != look.text {
			b.t.Errorf("%s, %s: the text is %s", name, look.name, color)
		}
		h.Must(b.t, os.WriteFile(filepath.Join(b.t.ArtifactDir(), name+"-"+look.name+".png"),
			consoleRun(b, chromedp.FullScreenshot(100)), 0o600))
	}
}
