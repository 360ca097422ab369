package server

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/internal/front/rpc"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/skill"
)

// named has the types that the document gives once, under these names.
var named = map[reflect.Type]string{
	reflect.TypeFor[trail.Approval]():     "RecordedApproval",
	reflect.TypeFor[cordon.Activity]():    "Activity",
	reflect.TypeFor[service.SkillFile]():  "SkillFile",
	reflect.TypeFor[api.Result]():         "Result",
	reflect.TypeFor[cordon.Result]():      "EarlierResult",
	reflect.TypeFor[cordon.Denial]():      "Denial",
	reflect.TypeFor[cordon.Grant]():       "Grant",
	reflect.TypeFor[cordon.Refusal]():     "Refusal",
	reflect.TypeFor[cordon.Failure]():     "Failure",
	reflect.TypeFor[cordon.Change]():      "Change",
	reflect.TypeFor[cordon.FileState]():   "FileState",
	reflect.TypeFor[cordon.Background]():  "Background",
	reflect.TypeFor[cordon.Connection]():  "Connection",
	reflect.TypeFor[cordon.Limits]():      "Limits",
	reflect.TypeFor[cordon.Enforcement](): "Enforcement",
	reflect.TypeFor[cordon.Usage]():       "Usage",
	reflect.TypeFor[cordon.Preview]():     "Preview",
	reflect.TypeFor[cordon.Undo]():        "Undo",
	reflect.TypeFor[cordon.Log]():         "Log",
	reflect.TypeFor[cordon.Port]():        "Port",
	reflect.TypeFor[cordon.Secret]():      "Secret",
	reflect.TypeFor[cordon.Request]():     "HTTPRequest",
	reflect.TypeFor[runRecord]():          "Run",
	reflect.TypeFor[api.AcceptedRun]():    "AcceptedRun",
	reflect.TypeFor[api.Error]():          "Error",
	reflect.TypeFor[api.Sandbox]():        "Sandbox",
	reflect.TypeFor[api.File]():           "File",
	reflect.TypeFor[api.Output]():         "Output",
	reflect.TypeFor[api.Count]():          "Count",
	reflect.TypeFor[api.Wording]():        "Wording",
	reflect.TypeFor[api.Params]():         "Params",
	reflect.TypeFor[api.Options]():        "Options",
	reflect.TypeFor[api.Additions]():      "Additions",
	reflect.TypeFor[api.Hello]():          "Hello",
	reflect.TypeFor[api.Approval]():       "Approval",
	reflect.TypeFor[api.Withdrawn]():      "Withdrawn",
	reflect.TypeFor[api.Answer]():         "Answer",
	reflect.TypeFor[api.Input]():          "Input",
	reflect.TypeFor[api.Signal]():         "Signal",
	reflect.TypeFor[api.Content]():        "Content",
	reflect.TypeFor[api.Call]():           "Call",
	reflect.TypeFor[api.None]():           "Empty",
	reflect.TypeFor[trail.Token]():        "Token",
	reflect.TypeFor[runner.Request]():     "ApprovalRequest",
	reflect.TypeFor[runner.KeptPreview](): "KeptPreview",
	reflect.TypeFor[runner.SkillGrant]():  "SkillGrant",
	reflect.TypeFor[runner.Asks]():        "Asks",
	reflect.TypeFor[runner.Declared]():    "Declared",
	reflect.TypeFor[skill.Skill]():        "Skill",
	reflect.TypeFor[skill.Contents]():     "SkillContents",
}

// An enum's values are separated by spaces. An empty one is written as -.
type enum struct {
	kind         reflect.Type
	name, values string
}

var enums = []enum{
	{
		reflect.TypeFor[cordon.Status](), "Status",
		"queued running exited signaled timed_out limit_exceeded canceled refused failed lost interrupted",
	},
	{reflect.TypeFor[cordon.Limit](), "Limit", "memory processes output steps preview"},
	{reflect.TypeFor[cordon.Op](), "Op", "read write connect request socket system env"},
	{reflect.TypeFor[cordon.Evidence](), "Evidence", "observed inferred"},
	{
		reflect.TypeFor[cordon.Rule](), "Rule",
		"- outside-workspace read-only protected hidden sealed unlisted host-temp device set-id new-program network " +
			"private-address not-tcp host-socket request-rules ambiguous plain-http not-http syscall-filter withheld",
	},
	{reflect.TypeFor[cordon.Gate](), "Gate", "- enabled grant interpreter arguments policy approval audit"},
	{reflect.TypeFor[cordon.Tier](), "Tier", "- namespaces landlock seatbelt restricted-token container interpreter none"},
	{reflect.TypeFor[cordon.Left](), "Left", "running ended"},
	{reflect.TypeFor[cordon.FailureKind](), "FailureKind", "unreachable lost late garbled mismatch over-limit"},
	{reflect.TypeFor[runner.Kind](), "ApprovalKind", "continue retry call apply undo"},
	{reflect.TypeFor[runner.Folder](), "ScriptFolder", "workspace skill script"},
	{reflect.TypeFor[skill.Source](), "SkillSource", "workspace added home stored"},
	{reflect.TypeFor[api.FileType](), "FileType", "file folder link special"},
	{reflect.TypeFor[api.Approvals](), "Approvals", "queue caller refuse"},
	{
		reflect.TypeFor[api.ErrorKind](), "ErrorKind",
		"bad_input refused cannot_confine version_mismatch unauthorized not_found is_directory permission_denied " +
			"conflict too_large unavailable canceled backend_failed internal",
	},
	{reflect.TypeFor[api.Op](), "Operation", ""}, // from package rpc
}

func (e enum) schema() object {
	values := strings.Fields(e.values)
	if i := slices.Index(values, "-"); i >= 0 {
		values[i] = ""
	}
	return object{"type": "string", "enum": values}
}

// The events, each with the schema of its data.
var (
	sharedEvents = [][2]string{
		{"accepted", "AcceptedRun"}, {"stdout", "Output"}, {"stderr", "Output"}, {"denial", "Denial"}, {"error", "Error"},
	}
	httpEvents  = [][2]string{{"skipped", "Count"}, {"result", "Result"}}
	localEvents = [][2]string{
		{"hello", "Hello"}, {"consumed", "Count"}, {"approval", "Approval"}, {"withdrawn", "Withdrawn"},
	}
)

func capital(name string) string { return strings.ToUpper(name[:1]) + name[1:] }

// bodyName is the type's own if the local protocol shares it.
func bodyName(r route) string {
	if r.in.PkgPath() == reflect.TypeFor[api.Call]().PkgPath() {
		return r.in.Name()
	}
	return capital(r.name) + "Request"
}

func (s *Server) schemas() object {
	schemas := object{}
	for t, name := range named {
		schemas[name] = answerSchema(schemaOf(t))
	}
	schemas["Empty"] = object{"type": "object"}
	result := answerSchema(schemaOf(reflect.TypeFor[api.Result]()))
	notNull(result.Properties["denials"])
	notNull(result.Properties["changed"])
	schemas["Result"] = result
	for _, t := range []reflect.Type{reflect.TypeFor[api.Call](), reflect.TypeFor[api.Options]()} {
		schemas[named[t]] = schemaOf(t) // closed, and with the field policy
	}
	for _, e := range enums {
		schemas[e.name] = e.schema()
	}
	schemas["Operation"] = object{"type": "string", "enum": slices.Sorted(maps.Keys(localOperations()))}
	for _, r := range s.routes {
		if r.takes == "" && r.in != reflect.TypeFor[none]() {
			schemas[bodyName(r)] = schemaOf(r.in)
		}
	}
	addEvents(schemas)
	return schemas
}

func addEvents(schemas object) {
	define := func(name, event string, data any) *jsonschema.Schema {
		schemas[name] = object{
			"type":     "object",
			"required": []string{"event", "data"},
			"properties": object{
				"id":    object{"type": "integer", "description": "Locally the call's, and over HTTP the offset to go on from"},
				"event": object{"type": "string", "const": event},
				"data":  data,
			},
		}
		return reference(name)
	}
	all := func(events [][2]string) (references []*jsonschema.Schema) {
		for _, e := range slices.Concat(sharedEvents, events) {
			references = append(references, define(capital(e[0])+"Event", e[0], reference(e[1])))
		}
		return references
	}
	done := define("LocalResultEvent", "result", object{"description": "x-local-protocol has its schema for each op"})
	schemas["Event"] = object{"description": "A server-sent event, by its fields", "oneOf": all(httpEvents)}
	schemas["LocalEvent"] = object{"description": "A line from cordon rpc", "oneOf": append(all(localEvents), done)}
}

func localProtocol() object { return object{"version": api.Protocol, "operations": localOperations()} }

func localOperations() map[api.Op]object {
	body := func(t reflect.Type) *jsonschema.Schema { return reference(cmp.Or(named[t], t.Name())) }
	operations := map[api.Op]object{}
	for op, operation := range rpc.Operations() {
		operations[op] = object{"body": body(operation.Body), "result": referTo(operation.Result)}
	}
	for op, t := range rpc.Controls() {
		operations[op] = object{"body": body(t)}
	}
	return operations
}
