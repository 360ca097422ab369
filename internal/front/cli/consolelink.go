package cli

import (
	"bufio"
	"context"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

const linkLifetime = 2 * time.Minute

// consoleLinks hands out the console's one-time links. A secret goes only to standard output
// and to a file in the state directory, since commands may see every process's arguments.
type consoleLinks struct {
	url       string
	newSecret func(lifetime time.Duration) (secret string, used <-chan struct{})

	dir  string
	json bool
	life context.Context
	end  context.CancelFunc
	// mu is held while a link is made, and pending counts the files that are yet to be removed.
	mu      sync.Mutex
	pending sync.WaitGroup
}

// A consoleLink is what `cordon console --json` prints.
type consoleLink struct {
	URL  string `json:"url"`
	Link string `json:"link,omitempty"`
	// File is a page that leads to the link.
	File    string    `json:"file"`
	Expires time.Time `json:"expires"`
}

func newConsoleLinks(ctx context.Context, state string, json bool) *consoleLinks {
	l := &consoleLinks{dir: filepath.Join(state, "console"), json: json}
	l.life, l.end = context.WithCancel(ctx)
	return l
}

func (l *consoleLinks) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end()
	l.pending.Wait()
}

func (l *consoleLinks) start(browse bool) error {
	l.sweep()
	if err := l.offer(browse); err != nil {
		return err
	}
	if l.json {
		return nil
	}
	if !isTerminal(os.Stdin) || !inForeground() {
		notice("the link works once, within 2 minutes")
		return nil
	}
	notice("the link works once, within 2 minutes. Enter prints a new one, and Ctrl-C ends the console")
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			if err := l.offer(false); err != nil {
				notice("%s", textfmt.Line(err.Error()))
			}
		}
	}()
	return nil
}

func (l *consoleLinks) offer(browse bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() != nil {
		return nil
	}
	secret, used := l.newSecret(linkLifetime)
	// Browsers send no fragment to a server or a proxy.
	link := consoleLink{URL: l.url, Link: l.url + "/#link=" + secret, Expires: time.Now().Add(linkLifetime).UTC()}
	file, err := l.writeRedirect(link.Link)
	if err != nil {
		return cordon.GateAudit.Refuse("make "+l.dir+" writable", "the console's link cannot be stored: %v", err)
	}
	l.pending.Go(func() {
		select {
		case <-used:
		case <-l.life.Done():
		case <-time.After(linkLifetime):
		}
		_ = os.Remove(file) // its secret is of no use by now
	})
	link.File = file
	if browse {
		openInBrowser(file)
	}
	return l.print(link)
}

func (l *consoleLinks) print(link consoleLink) (err error) {
	if commandsMayRead(os.Stdout) {
		link.Link = ""
	}
	switch {
	case l.json:
		err = writeJSON(os.Stdout, link)
	case link.Link == "":
		_, err = fmt.Printf("the console is at %s. Commands may read this output, so its link is in %s\n",
			link.URL, textfmt.Word(link.File))
	default:
		_, err = fmt.Println(link.Link)
	}
	return err
}

// commandsMayRead is true for a file such as nohup.out.
func commandsMayRead(output *os.File) bool {
	info, err := output.Stat()
	return err != nil || info.Mode().IsRegular()
}

func (l *consoleLinks) writeRedirect(link string) (path string, err error) {
	const page = `<!doctype html>
<meta charset="utf-8"><meta http-equiv="refresh" content="0; url=%s"><title>Cordon</title>
<a href="%[1]s">Open Cordon's console</a>
`
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(l.dir, "*.html") // for its owner alone
	if err != nil {
		return "", err
	}
	defer file.Close()
	_, err = fmt.Fprintf(file, page, html.EscapeString(link))
	return file.Name(), err
}

// sweep removes the expired files of consoles that were killed.
func (l *consoleLinks) sweep() {
	entries, _ := os.ReadDir(l.dir) // there may be none
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && time.Since(info.ModTime()) > linkLifetime {
			_ = os.Remove(filepath.Join(l.dir, entry.Name())) // the next start tries again
		}
	}
}
