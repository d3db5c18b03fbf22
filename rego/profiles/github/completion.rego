package postern.request

# Completing a resource's address lists the repositories, branches and files of any owner.
deny contains {"rule": "github-repositories", "message": "Completion could name other repositories."} if {
	input.upstream.profile == "github"
	input.method == "completion/complete"
	data.settings.github.repositories != null
	input.action.arguments.ref.type == "ref/resource"
}
