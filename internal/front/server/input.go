package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/front/api"
)

const schemaHint = "GET /openapi.json has the fields"

// decode takes JSON whatever type the request names, as curl's default is a form's. No body is an empty object.
func (c *call) decode(into any) error {
	tooLarge := problemf(http.StatusRequestEntityTooLarge, "put large input in a file, with PUT /v1/files",
		"the body is over %s", textfmt.Size(c.server.MaxBody))
	if c.r.ContentLength > c.server.MaxBody {
		return tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, c.server.MaxBody))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge
	} else if err != nil {
		return cordon.GateArguments.Refuse("send it again", "the body did not arrive: %v", err)
	}
	setReadTimeout(c.w, 0)
	return api.Decode(body, into, schemaHint)
}

func (c *call) query(name string) string { return c.r.URL.Query().Get(name) }

// number returns a whole number from the query, or usual if it has none.
func (c *call) number(name string, usual, least, most int64) (int64, error) {
	if c.query(name) == "" {
		return usual, nil
	}
	n, err := strconv.ParseInt(c.query(name), 10, 64)
	if err != nil || n < least || n > most {
		return 0, cordon.GateArguments.Refuse(fmt.Sprintf("give a whole number from %d to %d", least, most),
			"%s cannot be %.40q", name, c.query(name))
	}
	return n, nil
}

func (c *call) flag(name string) (bool, error) {
	on, err := strconv.ParseBool(cmp.Or(c.query(name), "false"))
	if err != nil {
		return false, cordon.GateArguments.Refuse("give true or false", "%s cannot be %.40q", name, c.query(name))
	}
	return on, nil
}
