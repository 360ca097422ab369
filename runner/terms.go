package runner

import (
	"encoding/json"
	"errors"
	"net/url"
	"reflect"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/trail"
)

// terms are what an elevation runs again. They are stored as JSON, with every
// string percent-encoded because JSON alters bytes that are not UTF-8.
type terms struct {
	Format int      `json:"format"`
	Args   []string `json:"args"`
	Dir    string   `json:"dir"`
	// Env is the whole environment, and Added what the caller put in it.
	Env    []string      `json:"env"`
	Added  []string      `json:"added"`
	Policy cordon.Policy `json:"policy"`
	// Granted is what earlier elevations added, and Wanted what is proposed now.
	Granted cordon.Grant `json:"granted"`
	Wanted  cordon.Grant `json:"wanted"`
	// Before is the last attempt, without its output and with the changes of all.
	Before cordon.Result `json:"before"`
}

const termsFormat = 1

// offer returns nil for a result that proposes nothing.
func (j *job) offer(result *cordon.Result, expiry time.Duration) (*trail.Offer, error) {
	if result.Elevation == nil {
		return nil, nil
	}
	next := j.terms
	next.Format, next.Wanted = termsFormat, *result.Elevation
	next.Before = *result
	next.Before.Stdout, next.Before.Stderr, next.Before.Elevation = "", "", nil
	next.Before.ChangedOmitted += j.Before.ChangedOmitted
	next.Before.Changed = slices.Concat(result.Changed, slices.DeleteFunc(slices.Clone(j.Before.Changed), func(path string) bool {
		return slices.Contains(result.Changed, path)
	}))
	rewrite(reflect.ValueOf(&next).Elem(), url.PathEscape)
	payload, err := json.Marshal(next)
	if err != nil {
		return nil, err
	}
	return &trail.Offer{Payload: payload, Expires: time.Now().Add(expiry)}, nil
}

func decodeTerms(payload []byte) (t terms, err error) {
	if json.Unmarshal(payload, &t) != nil || t.Format != termsFormat {
		return t, errors.New("the offer was made by a newer Cordon")
	}
	rewrite(reflect.ValueOf(&t).Elem(), func(text string) string {
		plain, bad := url.PathUnescape(text)
		err = errors.Join(err, bad)
		return plain
	})
	return t, err
}

// rewrite changes every string in v. It copies slices, which others may share.
func rewrite(v reflect.Value, change func(string) string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(change(v.String()))
	case reflect.Struct:
		for i := range v.NumField() {
			rewrite(v.Field(i), change)
		}
	case reflect.Slice:
		if v.Len() > 0 {
			v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v))
		}
		for i := range v.Len() {
			rewrite(v.Index(i), change)
		}
	default:
	}
}
