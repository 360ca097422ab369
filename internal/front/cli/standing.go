package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/runner"
)

// standingFlags say how long an approval stands.
type standingFlags struct{ span, until string }

func (f *standingFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.span, "for", "", "keep the grant for the workspace for this `DURATION`, such as 8h")
	cmd.Flags().StringVar(&f.until, "until", "", "keep it until this `TIME`, such as 18:00 or '2030-01-31 09:00'")
}

func noteStanding(request runner.Request, answer runner.Answer) {
	if answer.Approved && !answer.Until.IsZero() {
		notice("the grant stands in %s until %s; to end it: cordon grants revoke %s",
			textfmt.Word(request.Workspace), localTime(answer.Until), request.ID)
	}
}

// end returns the zero time for an approval that is for once.
func (f *standingFlags) end(cmd *cobra.Command) (time.Time, error) {
	now := time.Now()
	if cmd.Flags().Changed("for") {
		if cmd.Flags().Changed("until") {
			return time.Time{}, usage(cmd, "give --for or --until, and not both")
		}
		span, err := textfmt.ParseDuration(f.span)
		if err != nil || span == 0 {
			return time.Time{}, usage(cmd, "--for: %.80q is not a duration such as 30m, 8h or 7d", f.span)
		}
		return now.Add(span), nil
	}
	if !cmd.Flags().Changed("until") {
		return time.Time{}, nil
	}
	for _, text := range []string{f.until, now.Format(time.DateOnly) + " " + f.until} {
		for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04", time.DateOnly} {
			if end, err := time.ParseInLocation(layout, text, time.Local); err == nil && end.After(now) {
				return end, nil
			}
		}
	}
	return time.Time{}, usage(cmd, "--until: %.80q is not a time to come, such as 18:00 or '2030-01-31 09:00'", f.until)
}
