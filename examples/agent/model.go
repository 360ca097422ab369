package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// A model is an OpenAI-compatible chat-completions endpoint.
type model struct{ url, name, key string }

type message struct {
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
}

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

type object = map[string]any

// complete returns the model's next message.
func (m model) complete(ctx context.Context, messages []message) (message, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	body, err := json.Marshal(object{"model": m.name, "messages": messages, "tools": declarations()})
	if err != nil {
		return message{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, m.url, bytes.NewReader(body))
	if err != nil {
		return message{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	if m.key != "" {
		request.Header.Set("Authorization", "Bearer "+m.key)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return message{}, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, 4<<20))
	if err != nil {
		return message{}, err
	}
	if response.StatusCode != http.StatusOK {
		return message{}, fmt.Errorf("the model's server answered %s: %.500s", response.Status, body)
	}
	var reply struct{ Choices []struct{ Message message } }
	if err := json.Unmarshal(body, &reply); err != nil {
		return message{}, fmt.Errorf("the model's answer cannot be read: %w", err)
	}
	if len(reply.Choices) == 0 {
		return message{}, errors.New("the model's answer has no message")
	}
	return reply.Choices[0].Message, nil
}

func declarations() (all []object) {
	for _, t := range tools {
		properties := object{}
		for _, name := range t.required {
			properties[name] = parameters[name]
		}
		for _, name := range t.optional {
			properties[name] = parameters[name]
		}
		schema := object{"type": "object", "properties": properties}
		if len(t.required) > 0 {
			schema["required"] = t.required
		}
		all = append(all, object{
			"type":     "function",
			"function": object{"name": t.name, "description": t.description, "parameters": schema},
		})
	}
	return all
}
