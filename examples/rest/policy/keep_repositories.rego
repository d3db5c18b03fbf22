# No agent deletes a repository, whatever Gitea's document calls that operation.
package postern.request

deny contains {"rule": "keep-repositories", "message": "Delete a repository in Gitea itself."} if {
	input.tool.http.method == "DELETE"
	input.tool.http.path == "/repos/{owner}/{repo}"
}
