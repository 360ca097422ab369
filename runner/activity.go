package runner

import (
	"time"

	"github.com/cordon-run/cordon"
)

// shortRun is how long a run may take and have only its result on record, whatever that omits.
const shortRun = time.Second

// activityStep puts denials, connections and HTTP requests on record while the run goes on.
func (r *Runner) activityStep(j *job) step {
	redactName := func(text string) string { return j.redactor.Name(text) }
	log := r.trail().ActivityLog(j.id, false, redactName)
	background := r.trail().ActivityLog(j.id, true, redactName)
	hear := func(batch cordon.Activity) {
		if batch.Background {
			background.Add(batch)
			return
		}
		log.Add(batch)
		if j.streams.Activity != nil {
			j.streams.Activity(batch)
		}
	}
	// This has something to write only if there was no result.
	j.onRelease(func() {
		_ = log.Flush() // the run's own error stands
		log.Close()
	})
	return step{
		editCommand: func(cmd *cordon.Command) {
			cmd.Activity, cmd.Trail = hear, cordon.Trail{}
			if !r.trail().OnServer() {
				cmd.Trail = cordon.Trail{Dir: r.trail().DatabaseDir(), Tenant: r.trail().Tenant()}
			}
		},
		review: func(result *cordon.Result) {
			omits := result.DenialsOmitted+result.ConnectionsOmitted+result.RequestsOmitted > 0
			if omits && result.Usage.WallMS > shortRun.Milliseconds() {
				_ = log.Flush() // the result still counts them
			}
			log.Close()
		},
	}
}
