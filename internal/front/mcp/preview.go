package mcp

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/preview"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/runner"
)

type previewArguments struct {
	Run string `json:"run_id" jsonschema:"The id of a run that had preview: true"`
}

type diffArguments struct {
	previewArguments
	Path string `json:"path,omitempty" jsonschema:"Show only this file, or what is in this folder"`
}

type diffOutput struct {
	Changes []cordon.Change `json:"changes"`
	Omitted int             `json:"changes_omitted,omitempty"`
}

func (s *server) addPreviewTools() {
	const asks = " If the answer is that the request waits, tell the user, and call this again once they have answered."
	add[diffOutput](s, tool{
		name:        "diff_preview",
		title:       "Show a preview's changes",
		description: "Show what a run with preview: true would change in the workspace.",
		effect:      reads,
	}, diffPreview)
	add[runner.KeptPreview](s, tool{
		name:        "apply_preview",
		title:       "Ask a person to apply a preview",
		description: "Ask a person to make a preview's changes real, all of them or none." + asks,
		effect:      stops,
	}, review((*runner.Runner).Apply))
	add[runner.KeptPreview](s, tool{
		name:        "undo_preview",
		title:       "Ask a person to undo an apply",
		description: "Ask a person to take back what apply_preview did to the workspace." + asks,
		effect:      stops,
	}, review((*runner.Runner).Undo))
	add[runner.KeptPreview](s, tool{
		name:        "discard_preview",
		title:       "Discard a preview",
		description: "Drop a preview that was not applied. What its run did outside the workspace is not undone.",
		effect:      stops,
	}, review((*runner.Runner).Discard))
}

func (c *call) review(ctx context.Context, id string) (*runner.Runner, runner.Review, error) {
	run, err := c.recorded(ctx, id)
	if err != nil {
		return nil, runner.Review{}, err
	}
	r, review, err := c.blankReview(ctx)
	review.Run = run.ID
	return r, review, err
}

// blankReview names no run yet. It leaves every apply and undo to a person.
func (c *call) blankReview(ctx context.Context) (*runner.Runner, runner.Review, error) {
	settings, r, err := c.load(ctx)
	if err != nil {
		return nil, runner.Review{}, err
	}
	review := runner.Review{
		By:      "the agent (MCP)",
		Ask:     true,
		Hide:    settings.Policy.Files.Hide,
		Protect: settings.Policy.Files.Protect,
		Mask:    settings.Policy.Files.Mask,
	}
	return r, review, nil
}

func review(
	act func(*runner.Runner, context.Context, runner.Review) (runner.KeptPreview, error),
) func(context.Context, *call, previewArguments) reply {
	return func(ctx context.Context, c *call, in previewArguments) reply {
		r, review, err := c.review(ctx, in.Run)
		if err != nil {
			return refused(err)
		}
		kept, err := act(r, ctx, review)
		if err != nil {
			return refused(err)
		}
		return reply{data: kept, text: fmt.Sprintf("[the preview of run %s is %s]", kept.Run, kept.State)}
	}
}

// touches reports whether a change, or the old name of a rename, is at or below a path that ends with a slash.
func touches(c cordon.Change, prefix string) bool {
	if prefix == "./" || strings.HasPrefix(c.Path+"/", prefix) {
		return true
	}
	return c.From != "" && strings.HasPrefix(c.From+"/", prefix)
}

func diffPreview(ctx context.Context, c *call, in diffArguments) reply {
	r, review, err := c.review(ctx, in.Run)
	if err != nil {
		return refused(err)
	}
	return c.diff(ctx, r, review, in.Path)
}

// withholdUnreadable drops the lines of files elsewhere that this server's commands could not read.
// A run from the person's own command line may have had a wider policy.
func (c *call) withholdUnreadable(ctx context.Context, changes []cordon.Change) error {
	settings, _, err := c.load(ctx)
	if err != nil {
		return err
	}
	rules, err := access.Compile(settings.Policy, nil)
	if err != nil {
		return err
	}
	unreadable := func(name string) bool { return filepath.IsAbs(name) && !rules.At(name).ShowsHost() }
	for i, change := range changes {
		if change.Patch != "" && (unreadable(change.Path) || unreadable(change.From)) {
			changes[i].Patch, changes[i].Omitted = "", "unavailable"
		}
	}
	return nil
}

// diff shows the changes at or below a path, as far as they fit.
func (c *call) diff(ctx context.Context, r *runner.Runner, review runner.Review, below string) reply {
	changes, err := r.Diff(ctx, review)
	if err == nil {
		err = c.withholdUnreadable(ctx, changes)
	}
	if err != nil {
		return refused(err)
	}
	only := strings.TrimPrefix(path.Clean(below)+"/", c.Workspace+"/")
	changes = slices.DeleteFunc(changes, func(c cordon.Change) bool {
		return preview.IsGitObject(c) || !touches(c, only)
	})
	var text strings.Builder
	out, next := diffOutput{Changes: []cordon.Change{}}, []string(nil)
	for _, change := range changes {
		if len(change.Patch) > maxRead {
			change.Patch, change.Omitted = "", "large"
		}
		if shown := preview.Unified(change); out.Omitted == 0 && text.Len()+len(shown) <= maxText {
			out.Changes = append(out.Changes, change)
			text.WriteString(shown)
		} else {
			out.Omitted++
		}
	}
	if out.Omitted > 0 {
		next = []string{fmt.Sprintf("%d more changes did not fit: path shows those of one file or folder.", out.Omitted)}
	}
	return reply{data: out, text: cmp.Or(text.String(), "[no changes]"), next: next}
}
