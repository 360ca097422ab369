package main

import (
	"context"

	"github.com/cordon-run/cordon/internal/front/cli"
	"github.com/cordon-run/cordon/internal/front/server"
	"github.com/cordon-run/cordon/internal/front/service"
)

func serveConsole(ctx context.Context, c cli.Console) error {
	listener, err := server.Listen(ctx, c.Listen, false)
	if err != nil {
		return err
	}
	defer listener.Close()
	web := server.NewPersonal(service.Person{
		Name:    c.Person,
		Trail:   c.Trail,
		Runner:  c.Runner,
		Files:   c.Files,
		Elevate: c.Elevate,
	})
	if err := c.Listening("http://"+listener.Addr().String(), web.NewLink); err != nil {
		return err
	}
	return web.Serve(ctx, listener)
}
