package console_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

var screenshots = flag.String("screenshots", "", "a folder in which to save a picture of every view")

// fits checks the view at the widths of a phone, a tablet and a desktop.
func (s *site) fits(name string) {
	s.t.Helper()
	for device, width := range map[string]int64{"phone": 360, "tablet": 900, "desktop": 1200} {
		s.do(chromedp.EmulateViewport(width, 720))
		if !s.holds(`document.documentElement.scrollWidth <= document.documentElement.clientWidth`) {
			s.t.Errorf("%s scrolls sideways on a %s", name, device)
		}
		s.check(`document.querySelector(".account strong")?.checkVisibility() ?? !document.querySelector(".frame")`)
		// A card would clip what does not fit, and so hide it from the check above.
		const beyond = `[...document.querySelectorAll("main :not(.what code *)")].filter(e => e.getBoundingClientRect().right > innerWidth).map(e => e.tagName + "." + e.className)`
		equal(s.t, name+" on a "+device+", beyond the edge", s.eval(beyond), "")
		if *screenshots != "" {
			s.photograph(name + "-" + device)
		}
	}
}

func (s *site) photograph(name string) {
	s.t.Helper()
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(s.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		fixture.Must(s.t, err)
		picture, err := chromedp.Run(s.ctx, chromedp.FullScreenshot(100))
		fixture.Must(s.t, err)
		fixture.Must(s.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture, 0o644))
	}
}

func TestEveryViewFitsEveryWidth(t *testing.T) {
	s := newSite(t)
	s.await(has("#token"))
	s.fits("signin")
	s.signIn(s.approver).fits("idle")

	s.grantSkill()
	long := strings.Repeat("long", 16)
	s.run(object{"command": `mkdir src; printf 'retries = 3\ntimeout = 30\nregion = "eu"\n' > src/config.toml; touch notes.txt`})
	s.run(object{"command": "test -e dist/app.js"})
	preview := s.run(object{"command": "sed -i 's/30/60/' src/config.toml && rm notes.txt\necho 'Raise the time-out.' | tee CHANGES.md", "preview": true})
	hostile := s.run(object{"command": "printf '\\033[31m%0400d\\n' 1; touch " + long + long + "; echo x > .envrc # \u202e" + long + long, "workspace": long})
	kept := s.ask("echo '{}' > .mcp.json")
	api[any](s, s.approver, "POST", "approvals/"+kept.ID+"/approve", object{"for_seconds": 3600})
	s.ended(kept.Run)
	denied := s.run(object{"command": "mkdir -p build && echo 'PATH_add build' >> .envrc", "env": object{"STAGE": "test"}})
	scripts := s.run(object{"command": "echo 'שלום, עולם' 'مرحبا بالعالم' ❤️ | tee 'מכתב חדש.txt'; echo x > .envrc"})
	for name, hash := range map[string]string{"runs": "#/runs", "span": "#/changes?since=" + scripts, "grants": "#/grants", "overview": "#/overview"} {
		s.visit(hash)
		s.fits(name)
	}
	for name, id := range map[string]string{"preview": preview, "run": hostile, "scripts": scripts} {
		s.visit("#/runs/" + id)
		s.await(has(".output:not([hidden])"))
		s.fits(name)
	}

	s.visit("#/approvals")
	api[any](s, s.agent, "POST", "runs/"+denied+"/elevate", object{"async": true, "reason": "The tests need the built tools on the PATH."})
	s.await(has(".approve" + ready))
	s.fits("request")
	status := s.meanwhile("runs/"+preview+"/apply", nil)
	s.await(has(card(preview) + ".approve" + ready))
	s.click(".deny")
	s.sees(".outcome", "Denied")
	s.fits("approvals")
	s.click(card(preview) + ".deny")
	<-status
}
