package reports

import (
	"flag"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
)

var screenshots = flag.String("screenshots", "", "folder for a picture of each page that the browser opens")

func chromium(t *testing.T) *rod.Browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("%v: `make test` installs it", err)
	}
	// Chromium's own sandbox does not start as root or in most containers. No host name resolves.
	process := launcher.New().Bin(path).Leakless(false).NoSandbox(true).Set("host-resolver-rules", "MAP * ~NOTFOUND")
	browser := rod.New().ControlURL(process.MustLaunch()).MustConnect().WithPanic(func(v any) { t.Fatal(v) })
	t.Cleanup(func() {
		browser.MustClose()
		process.Cleanup()
	})
	return browser
}

func TestThePageInChromium(t *testing.T) {
	browser := chromium(t)
	for name, test := range map[string]struct {
		report *Report
		// firstScreen is text that must be in view without scrolling; drawn counts visible elements.
		firstScreen []string
		drawn       map[string]int
	}{
		"pass": {passing(), []string{"PASS", "software emulation", "7.2.0"},
			map[string]int{"article": 0, ".chart .area": 1, ".chart .curve": 1, ".chart .marks": 1, ".matrix .pass": 4}},
		"failure": {failing(), []string{"FAIL", "1 failed but waived", "3 bad pages", "--check damaged-snapshot/memory/zeroed-block"},
			map[string]int{"article": 3, ".pages .zeroed": 1, ".pages .stale": 1, ".timeline rect": 4, ".timeline .fail": 1, ".matrix .fail": 1}},
		"comparison": {comparing(), []string{"FAIL", "1 new, 1 existing, 1 fixed", "not safe", "resume, by 30%", "0.9.0"},
			map[string]int{".chart .baseline": 3, ".chart .candidate": 3, "#latency .badge.fail": 1, "#answer .fail": 1}},
		"hostile": {hostile(), []string{"FAIL", "<script>"}, map[string]int{"h1": 1}},
	} {
		dir := t.TempDir()
		if err := test.report.Render(dir); err != nil {
			t.Fatal(err)
		}
		page := browser.MustPage().MustSetViewport(1280, 800, 1, false).MustNavigate("file://" + filepath.Join(dir, "report.html")).MustWaitLoad()
		wantText(t, page.MustEval(`() => [...document.querySelectorAll("h1, p, dd")]
			.filter(e => e.getBoundingClientRect().bottom < innerHeight).map(e => e.innerText).join("\n")`).Str(), test.firstScreen...)
		for selector, want := range test.drawn {
			got := page.MustEval(`s => [...document.querySelectorAll(s)].filter(e => e.getBoundingClientRect().width > 0).length`, selector).Int()
			if got != want {
				t.Errorf("%s: %d of %q are drawn, want %d", name, got, selector, want)
			}
		}
		if active := page.MustEval(`() => document.querySelectorAll('script, link, [src], a:not([href^="./"], [href^="#"])').length +
			performance.getEntriesByType("resource").length`).Int(); active != 0 {
			t.Errorf("%s: %d things run, load or lead elsewhere", name, active)
		}
		if *screenshots != "" {
			page.MustScreenshotFullPage(filepath.Join(*screenshots, name+".png"))
		}
		if page.MustSetViewport(390, 800, 1, false).MustEval(`() => document.documentElement.scrollWidth > innerWidth`).Bool() {
			t.Errorf("%s: the page is wider than a phone", name)
		}
		page.MustClose()
	}
}
