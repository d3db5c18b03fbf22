package kanna

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/postern-mcp/postern/upstream"
)

const (
	projectsURI = "kanna://projects"
	chatsURI    = "kanna://chats/"
	boardsURI   = "kanna://boards/"
	mimeJSON    = "application/json"
)

func (a *adapter) addResources(server *sdk.Server) {
	server.AddResource(&sdk.Resource{
		URI: projectsURI, Name: "projects", Title: "Projects", MIMEType: mimeJSON,
		Description: "Kanna's projects, as list_projects gives them.",
	}, a.resource(projectsURI, "", (*call).listProjects))
	server.AddResourceTemplate(&sdk.ResourceTemplate{
		URITemplate: chatsURI + "{chatId}", Name: "chat", Title: "Chat", MIMEType: mimeJSON,
		Description: "A chat's state and its latest entries, as get_chat gives them.",
	}, a.resource(chatsURI, "chatId", (*call).getChat))
	server.AddResourceTemplate(&sdk.ResourceTemplate{
		URITemplate: boardsURI + "{boardId}", Name: "board", Title: "Board", MIMEType: mimeJSON,
		Description: "A board's columns and cards, as get_board gives them.",
	}, a.resource(boardsURI, "boardId", (*call).getBoard))
}

// resource serves a tool's answer, with the rest of the URI as its one argument.
func (a *adapter) resource(prefix, argument string, read runner) sdk.ResourceHandler {
	return func(ctx context.Context, request *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
		c, err := a.newCall(request.Params.Meta)
		if err != nil {
			return nil, err
		}
		// The id is taken as written: decoded, it could differ from the one that policy saw.
		args := object{}
		if argument != "" {
			args[argument] = encode(strings.TrimPrefix(request.Params.URI, prefix))
		}
		answer, err := c.runKnowingSecrets(ctx, read, args)
		if _, missing := errors.AsType[notFound](err); missing {
			return nil, sdk.ResourceNotFoundError(request.Params.URI)
		}
		if err != nil {
			return nil, internalError(err)
		}
		return &sdk.ReadResourceResult{
			Meta:     sdk.Meta{upstream.ReportKey: c.report},
			Contents: []*sdk.ResourceContents{{Text: string(encode(answer))}},
		}, nil
	}
}

func chatURI(id string) string { return chatsURI + url.PathEscape(id) }

func internalError(err error) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()}
}
