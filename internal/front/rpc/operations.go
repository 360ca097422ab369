package rpc

import (
	"encoding/json"
	"reflect"
	"sync"

	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/runner"
)

// An Operation has the types of its body and its result, for the OpenAPI document.
type Operation struct {
	Body, Result reflect.Type

	perform func(*call) (any, error)
}

func operation[In, Out any](handler func(*call, In) (Out, error)) Operation {
	return Operation{reflect.TypeFor[In](), reflect.TypeFor[Out](), func(c *call) (any, error) {
		var in In
		if err := api.Decode(c.Body, &in, schemaHint); err != nil {
			return nil, err
		}
		return handler(c, in)
	}}
}

// Operations returns all that start a call.
func Operations() map[api.Op]Operation { return operations() }

var operations = sync.OnceValue(func() map[api.Op]Operation {
	return map[api.Op]Operation{
		"run":     operation(run),
		"elevate": operation(elevate),

		"getFile":    operation(getFile),
		"putFile":    operation(putFile),
		"listFiles":  operation(listFiles),
		"deleteFile": operation(deleteFile),

		"startSandbox":   operation(startSandbox),
		"listSandboxes":  operation(listSandboxes),
		"stopSandbox":    operation(stopSandbox),
		"getBackground":  operation(background((*runner.Runner).Background)),
		"stopBackground": operation(background((*runner.Runner).StopBackground)),

		"listSkills":     operation(listSkills),
		"getSkill":       operation(getSkill),
		"listSkillFiles": operation(listSkillFiles),
		"getSkillFile":   operation(getSkillFile),
		"reviewSkill":    operation(reviewSkill),
		"grantSkill":     operation(grantSkill),
		"runScript":      operation(runScript),

		"diff":       operation(readingRun((*runner.Runner).Diff)),
		"getChanges": operation(readingRun((*runner.Runner).Describe)),
		"undo":       operation(changingRun((*runner.Runner).Undo)),
		"apply":      operation(changingRun((*runner.Runner).Apply)),
		"discard":    operation(changingRun((*runner.Runner).Discard)),
		"diffSpan":   operation(readingSpan((*runner.Runner).Diff)),
		"getSpan":    operation(readingSpan((*runner.Runner).Describe)),
		"undoSpan":   operation(changingSpan((*runner.Runner).Undo)),
		"applySpan":  operation(changingSpan((*runner.Runner).Apply)),
	}
})

// controls steer a call in progress. They never block, and have no answer.
var controls = map[api.Op]func(*call, json.RawMessage) error{
	"input":  control((*call).addInput),
	"ack":    control((*call).ack),
	"signal": control((*call).signal),
	"answer": control((*call).answer),
	"cancel": control(func(c *call, _ api.None) error {
		c.cancel(nil)
		return nil
	}),
}

// Controls returns the type of each control's body.
func Controls() map[api.Op]reflect.Type {
	return map[api.Op]reflect.Type{
		"input":  reflect.TypeFor[api.Input](),
		"ack":    reflect.TypeFor[api.Count](),
		"signal": reflect.TypeFor[api.Signal](),
		"answer": reflect.TypeFor[api.Answer](),
		"cancel": reflect.TypeFor[api.None](),
	}
}

func control[In any](handler func(*call, In) error) func(*call, json.RawMessage) error {
	return func(c *call, body json.RawMessage) error {
		var in In
		if err := api.Decode(body, &in, schemaHint); err != nil {
			return err
		}
		return handler(c, in)
	}
}
