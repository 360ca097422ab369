package opensandboxtest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"mime/multipart"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

const (
	// disk is the folder that lasts between a sandbox's commands, and that the daemon's file calls reach.
	disk         = "/var/tmp"
	egressHeader = "OPENSANDBOX-EGRESS-AUTH"
)

type sandbox struct {
	info    sdk.SandboxInfo
	request sdk.CreateSandboxRequest
	backend cordon.Backend
	policy  cordon.Policy
	// disk is where this host has that folder, and temp where it has the sandbox's /tmp.
	disk, temp string

	life context.Context
	end  context.CancelFunc
	// busy is held for reading by each command.
	busy sync.RWMutex
}

func newSandbox(parent, start string, request sdk.CreateSandboxRequest, info sdk.SandboxInfo) (*sandbox, error) {
	dir := parent + "/" + info.ID
	box := &sandbox{info: info, request: request, backend: local.New(dir + "/state"), disk: dir + "/disk"}
	box.policy = cordon.Policy{
		Workspace: start, Observe: cordon.ObserveOff, Limits: cordon.Limits{Grace: time.Millisecond, MaxOutput: 1},
		Files: cordon.Files{Read: []string{path.Dir(disk)}, Copies: []cordon.Copy{{Path: disk, Source: box.disk}}},
	}
	box.life, box.end = context.WithCancel(context.Background())
	if err := os.MkdirAll(box.disk, 0o700); err != nil {
		return nil, err
	}
	var err error
	box.temp, err = box.findTemp(dir + "/state")
	return box, err
}

// findTemp leaves a mark in the sandbox's /tmp, and looks for it in the local backend's state.
func (box *sandbox) findTemp(state string) (temp string, err error) {
	const mark = ".stand-in"
	touch := cordon.Command{Args: []string{"/bin/touch", "/tmp/" + mark}}
	if _, err := fixture.Try(box.life, box.backend, touch, box.policy); err != nil {
		return "", err
	}
	_ = filepath.WalkDir(state, func(name string, _ fs.DirEntry, _ error) error {
		if path.Base(name) == mark {
			temp = path.Dir(name)
		}
		return nil
	})
	if temp == "" {
		return "", errors.New("the sandbox has no /tmp of its own")
	}
	return temp, os.Remove(temp + "/" + mark)
}

// kill returns when its commands are gone.
func (box *sandbox) kill() {
	box.end()
	box.busy.Lock()
	defer box.busy.Unlock()
}

func (box *sandbox) networkPolicy(w http.ResponseWriter, r *http.Request) {
	switch {
	case box.request.NetworkPolicy == nil:
		fail(w, http.StatusBadGateway, "BACKEND_CONNECTION_FAILED", "the sandbox has no sidecar")
	case r.Header.Get(egressHeader) != box.info.ID:
		http.Error(w, "unauthorized", http.StatusUnauthorized)
	default:
		reply(w, http.StatusOK, sdk.PolicyStatusResponse{Status: "ok", EnforcementMode: "dns+nft", Policy: box.request.NetworkPolicy})
	}
}

// onDisk acts on a path of the container. The real daemon expands variables in it too.
func (box *sandbox) onDisk(name string, act func(root *os.Root, name string) error) error {
	name, inside := strings.CutPrefix(path.Clean(os.Expand(name, func(string) string { return "" })), disk+"/")
	if !inside {
		return errors.New("the stand-in has files only below " + disk)
	}
	root, err := os.OpenRoot(box.disk)
	if err != nil {
		return err
	}
	defer root.Close()
	return act(root, name)
}

func (box *sandbox) upload(w http.ResponseWriter, r *http.Request) {
	if r.ParseMultipartForm(128<<20) != nil || len(r.MultipartForm.File["file"]) == 0 || len(r.MultipartForm.File["file"]) != len(r.MultipartForm.File["metadata"]) {
		fail(w, http.StatusBadRequest, "INVALID_FILE", "metadata and file count mismatch")
		return
	}
	for i, file := range r.MultipartForm.File["file"] {
		if err := box.store(r.MultipartForm.File["metadata"][i], file); err != nil {
			fail(w, http.StatusInternalServerError, "RUNTIME_ERROR", err.Error())
			return
		}
	}
}

func (box *sandbox) store(metadata, file *multipart.FileHeader) error {
	var about sdk.FileMetadata
	text, textErr := readPart(metadata)
	data, dataErr := readPart(file)
	if err := errors.Join(textErr, dataErr, json.Unmarshal(text, &about)); err != nil {
		return err
	}
	// The digits are read as octal: 755 is rwxr-xr-x, and 493 an error.
	mode, err := strconv.ParseUint(strconv.Itoa(about.Mode), 8, 9)
	if err != nil {
		return err
	}
	return box.onDisk(about.Path, func(root *os.Root, name string) error {
		err := errors.Join(root.MkdirAll(path.Dir(name), 0o755), root.WriteFile(name, data, 0o755))
		if err == nil && mode != 0 {
			err = root.Chmod(name, fs.FileMode(mode))
		}
		return err
	})
}

func readPart(header *multipart.FileHeader) ([]byte, error) {
	part, err := header.Open()
	if err != nil {
		return nil, err
	}
	defer part.Close()
	return io.ReadAll(part)
}

func (box *sandbox) download(w http.ResponseWriter, r *http.Request) {
	err := box.onDisk(r.URL.Query().Get("path"), func(root *os.Root, name string) error {
		file, err := root.Open(name)
		if err == nil {
			defer file.Close()
			http.ServeContent(w, r, "", time.Time{}, file)
		}
		return err
	})
	if err != nil {
		fail(w, http.StatusNotFound, "FILE_NOT_FOUND", err.Error())
	}
}
