package opensandbox

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math"
	"mime"
	"net/http"
	"os"
	"path"
	"regexp"
	"strconv"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// readScript prints a line with the file's size, and then the part that tail and head pick, up to a bound.
const readScript = onlyRegular + `exec <"$1"
stat -c %s -
tail "$2" "$3" | head "$4" "$5" | head -c "$6"`

// A part is what is wanted of a file.
type part struct {
	// unit is -c for bytes or -n for lines. A negative start counts from the end.
	unit         string
	start, count int64
	ranged       bool
}

const endless = math.MaxInt64 / 2

var rangeForm = regexp.MustCompile(`^bytes=(?:([0-9]{1,18})-([0-9]{0,18})|(-[0-9]{1,18}))$`)

func badRange(format string, args ...any) error {
	return problem{http.StatusRequestedRangeNotSatisfiable, "INVALID_RANGE", fmt.Sprintf(format, args...)}
}

func (c *call) partWanted() (part, error) {
	header := c.r.Header.Get("Range")
	if c.query.Has("offset") || c.query.Has("limit") {
		if header != "" {
			return part{}, invalid("give either a Range, or offset and limit")
		}
		first, firstErr := c.number("offset", 1, 1)
		count, countErr := c.number("limit", math.MaxInt32, 1)
		return part{unit: "-n", start: int64(first - 1), count: int64(count)}, cmp.Or(firstErr, countErr)
	}
	p := part{unit: "-c", count: endless, ranged: header != ""}
	if !p.ranged {
		return p, nil
	}
	if found := rangeForm.FindStringSubmatch(header); found != nil {
		p.start, _ = strconv.ParseInt(found[1]+found[3], 10, 64) // the pattern has checked it
		if last, err := strconv.ParseInt(found[2], 10, 64); err == nil {
			p.count = last - p.start + 1
		}
		if p.count > 0 && (found[3] == "" || p.start < 0) {
			return p, nil
		}
	}
	return p, badRange("%.80q is not one range of bytes, such as bytes=0-1023", header)
}

// read gives use a part of a file, of at most so many bytes, and the whole file's size.
func (c *call) read(
	name, path string, p part, most int64, use func(content *io.SectionReader, size int64) error,
) error {
	from := fmt.Sprint("+", p.start+1)
	if p.start < 0 {
		from = fmt.Sprint(-p.start)
	}
	// All of it first, so that a slow client holds no turn and a failure has a status.
	return c.tenant.Spool(func(spool *os.File) error {
		args := []string{path, p.unit, from, p.unit, fmt.Sprint(p.count), fmt.Sprint(most + 1)}
		err := c.do(script{
			name:   name,
			text:   readScript,
			args:   args,
			stdout: struct{ io.Writer }{spool},
			most:   most + 1<<10,
		})
		if err != nil {
			return err
		}
		end, seekErr := spool.Seek(0, io.SeekEnd)
		line, readErr := bufio.NewReader(io.NewSectionReader(spool, 0, 32)).ReadString('\n')
		var size int64
		_, scanErr := fmt.Sscan(line, &size)
		if err := cmp.Or(seekErr, readErr, scanErr); err != nil {
			return fmt.Errorf("read a file's size: %w", err)
		}
		content := io.NewSectionReader(spool, int64(len(line)), end-int64(len(line)))
		if content.Size() > most {
			return tooLarge("%.200q is over %s, which is the most for one %s", path, textfmt.Size(most), name)
		}
		return use(content, size)
	})
}

func download(c *call) error {
	name, pathErr := c.box.path(c.query.Get("path"))
	p, partErr := c.partWanted()
	if err := cmp.Or(pathErr, partErr); err != nil {
		return err
	}
	return c.read("download", name, p, c.service.Limits.File, func(content *io.SectionReader, size int64) error {
		header, status := c.w.Header(), http.StatusOK
		if p.ranged {
			if content.Size() == 0 {
				header.Set("Content-Range", fmt.Sprint("bytes */", size))
				return badRange("the file has only %d bytes", size)
			}
			status = http.StatusPartialContent
			if p.start < 0 {
				p.start = max(size-content.Size(), 0)
			}
			header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", p.start, p.start+content.Size()-1, size))
		}
		header.Set("Content-Type", "application/octet-stream")
		if p.unit == "-n" {
			header.Set("Content-Type", "text/plain; charset=utf-8")
		}
		header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)}))
		header.Set("Content-Length", fmt.Sprint(content.Size()))
		c.setWriteTimeout(fileTimeout)
		c.w.WriteHeader(status)
		_, _ = io.Copy(c.w, content) // the client may have gone
		return nil
	})
}
