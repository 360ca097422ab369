package server

import (
	"cmp"
	"io/fs"
	"net/http"
	"strconv"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/front/service"
)

const bytesType = "application/octet-stream"

func (s *Server) addFiles() {
	in := []param{workspaceParam}
	handle(s, route{
		pattern: "GET /v1/files/{path...}",
		name:    "getFile",
		role:    tokens.Agent,
		params:  in,
		gives:   bytesType,
		summary: "Get a file's content, or a range of it",
	}, getFile)
	handle(s, route{
		pattern: "PUT /v1/files/{path...}",
		name:    "putFile",
		role:    tokens.Agent,
		takes:   bytesType,
		summary: "Replace a file whole, and make the folders above it",
		params:  append(in, param{"mode", "string", "In octal. Default: 0644"}),
	}, putFile)
	handle(s, route{
		pattern: "DELETE /v1/files/{path...}",
		name:    "deleteFile",
		role:    tokens.Agent,
		params:  in,
		status:  http.StatusNoContent,
		summary: "Remove a file, a link or an empty folder",
	}, func(c *call, _ none) (none, error) {
		files, err := c.files()
		if err != nil {
			return none{}, err
		}
		return none{}, files.Remove(c.ctx, c.r.PathValue("path"))
	})
	handle(s, route{
		pattern: "GET /v1/files",
		name:    "listFiles",
		role:    tokens.Agent,
		params:  append(in, param{"dir", "string", "Default: the workspace's top"}),
		summary: "List a folder",
	}, func(c *call, _ none) ([]service.File, error) {
		files, err := c.files()
		if err != nil {
			return nil, err
		}
		return files.List(c.query("dir"))
	})
	handle(s, route{
		pattern: "GET /v1/workspaces",
		name:    "listWorkspaces",
		role:    tokens.Agent,
		summary: "List the workspaces' names",
	}, func(c *call, _ none) ([]string, error) {
		if c.tenant.Person != nil {
			return c.tenant.Trail.Workspaces(c.ctx, 200)
		}
		return c.tenant.Workspaces()
	})
	handle(s, route{
		pattern: "DELETE /v1/workspaces/{name}",
		name:    "deleteWorkspace",
		role:    tokens.Agent,
		status:  http.StatusNoContent,
		summary: "Remove a workspace, with its caches, previews and standing grants",
	}, func(c *call, _ none) (none, error) {
		return none{}, c.tenant.DeleteWorkspace(c.ctx, c.r.PathValue("name"), c.by())
	})
}

// files lets an approver put protected names in a workspace, as they could grant a command that.
func (c *call) files() (*service.Files, error) {
	name := c.query("workspace")
	if err := c.tenant.HasWorkspace(name); err != nil && c.r.Method != http.MethodPut {
		return nil, err
	}
	policy, err := c.tenant.Policy(name, "")
	if err != nil {
		return nil, err
	}
	if c.is(tokens.Approver) && c.server.service.Config.Unset("ceiling.write") {
		policy.Files.Protect = nil
	}
	return c.tenant.Files(policy, c.by())
}

func getFile(c *call, _ none) (sent, error) {
	files, err := c.files()
	if err != nil {
		return sent{}, err
	}
	file, err := files.Open(c.r.PathValue("path"))
	if err != nil {
		return sent{}, err
	}
	defer file.Close()
	setWriteTimeout(c.w, fileTimeout)
	c.w.Header().Set("Content-Type", bytesType)
	c.w.Header().Set("Content-Disposition", "attachment")
	http.ServeContent(c.w, c.r, "", time.Time{}, file)
	return sent{}, nil
}

func putFile(c *call, _ none) (file service.File, err error) {
	mode, err := strconv.ParseUint(cmp.Or(c.query("mode"), "644"), 8, 9)
	if err != nil || mode&0o400 == 0 {
		return file, cordon.GateArguments.Refuse("give one that its owner can read, up to 0777",
			"mode cannot be %.40q", c.query("mode"))
	}
	if most := c.server.service.Limits.File; c.r.ContentLength > most {
		return file, service.FileTooLarge(most)
	}
	files, err := c.files()
	if err != nil {
		return file, err
	}
	setReadTimeout(c.w, fileTimeout)
	return files.Write(c.ctx, c.r.PathValue("path"), fs.FileMode(mode), c.r.Body)
}
