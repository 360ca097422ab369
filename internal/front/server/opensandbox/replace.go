package opensandbox

import (
	"bytes"
	"io"
	"net/http"
	"slices"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

type replacement struct{ Old, New string }

func replace(c *call) error {
	in, names, paths, err := byFile[replacement](c)
	if err != nil {
		return err
	} else if slices.ContainsFunc(names, func(name string) bool { return in[name].Old == "" }) {
		return invalid("the text to replace is empty")
	}
	counts := map[string]map[string]int{}
	for i, name := range names {
		count, err := c.replaceIn(paths[i], in[name])
		if err != nil {
			return err
		}
		counts[name] = map[string]int{"replacedCount": count}
	}
	if c.query.Get("verbose") != "true" {
		return c.done(nil)
	}
	return c.answer(http.StatusOK, counts)
}

func (c *call) replaceIn(path string, r replacement) (count int, err error) {
	most := min(maxInMemory, c.service.Limits.File)
	err = c.read("replace", path, part{unit: "-c", count: endless}, most, func(content *io.SectionReader, _ int64) error {
		text, err := io.ReadAll(content)
		count = bytes.Count(text, []byte(r.Old))
		if err != nil || count == 0 {
			return err
		}
		if int64(len(text))+int64(count)*int64(len(r.New)-len(r.Old)) > most {
			return tooLarge("%.200q would be over %s", path, textfmt.Size(most))
		}
		return c.write("replace", path, "", bytes.NewReader(bytes.ReplaceAll(text, []byte(r.Old), []byte(r.New))))
	})
	return count, err
}
