package runner

import (
	"bytes"
	"encoding/gob"
	"errors"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/store"
)

// terms are what an elevation runs again. They are stored as gob, which keeps
// bytes that are not UTF-8, after a byte that gives their format.
type terms struct {
	Args []string
	Dir  string
	// Env is the whole environment, and Added what the caller put in it.
	Env, Added []string
	Policy     cordon.Policy
	// Granted is what earlier elevations added, and Wanted what is proposed now.
	Granted, Wanted cordon.Grant
}

const termsFormat = 1

// offer returns nil for a result that proposes nothing.
func (j *job) offer(result *cordon.Result, expiry time.Duration) (*store.Offer, error) {
	if result.Elevation == nil {
		return nil, nil
	}
	next := j.terms
	next.Wanted = *result.Elevation
	payload := bytes.NewBuffer([]byte{termsFormat})
	if err := gob.NewEncoder(payload).Encode(next); err != nil {
		return nil, err
	}
	return &store.Offer{Payload: payload.Bytes(), Expires: time.Now().Add(expiry)}, nil
}

func decodeTerms(payload []byte) (t terms, err error) {
	if len(payload) == 0 || payload[0] != termsFormat {
		return t, errors.New("the offer was made by a newer Cordon")
	}
	return t, gob.NewDecoder(bytes.NewReader(payload[1:])).Decode(&t)
}
