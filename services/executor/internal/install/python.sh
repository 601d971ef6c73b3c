# use_virtualenv FOLDER activates it. A new one also sees the present Python's packages, and gets its scripts.
use_virtualenv() {
	[ -f "$1/pyvenv.cfg" ] || python3 - "$PWD/$1" <<'PYTHON' || return
import glob, os, site, sys, sysconfig, venv

folder = sys.argv[1]
venv.create(folder, symlinks=True)
packages = [path for path in [site.getusersitepackages(), *site.getsitepackages()] if path in sys.path]
with open(glob.glob(glob.escape(folder) + "/lib/*/site-packages")[0] + "/zz-host.pth", "w") as file:
    file.writelines(f"import site; site.addsitedir({path!r})\n" for path in packages)
for scripts in [site.getuserbase() + "/bin", sysconfig.get_path("scripts"), os.path.dirname(sys.executable)]:
    for script in glob.glob(glob.escape(scripts) + "/*"):
        copy = os.path.join(folder, "bin", os.path.basename(script))
        if os.path.exists(copy) or not os.path.isfile(script) or not os.access(script, os.R_OK):
            continue
        with open(script, "rb") as file:
            if file.readline(500).startswith(b"#!" + os.fsencode(os.path.dirname(sys.executable)) + b"/python"):
                with open(copy, "wb") as out:
                    out.write(b"#!" + os.fsencode(folder) + b"/bin/python\n" + file.read())
                os.chmod(copy, 0o755)
PYTHON
	export VIRTUAL_ENV="$PWD/$1" PATH="$PWD/$1/bin:$PATH"
	export UV_PYTHON="$VIRTUAL_ENV/bin/python" UV_PROJECT_ENVIRONMENT="$VIRTUAL_ENV" UV_LINK_MODE=copy
}

# A virtualenv that uv made has no pip.
pip() {
	if python -c 'import pip' 2>/dev/null; then
		python -m pip "$@"
	elif command -v uv >/dev/null; then
		uv pip "$@"
	else
		python -m ensurepip >/dev/null && python -m pip "$@"
	fi
}

# get_tool NAME installs a package manager that the host lacks, apart from the project's own packages.
get_tool() {
	command -v "$1" >/dev/null && return
	(cd "$(dirname "$PI_HARNESS_TOOLS")" && use_virtualenv "$(basename "$PI_HARNESS_TOOLS")/$1" && pip install "$1") &&
		mkdir -p "$PI_HARNESS_TOOLS/bin" && ln -s "../$1/bin/$1" "$PI_HARNESS_TOOLS/bin/$1"
}

# drop NAME... removes packages, unless one from a registry still needs them.
drop() {
	unused=$(python - "$@" <<'PYTHON'
import importlib.metadata, re, sys

def plain(text):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]*", text).group()).lower()

unused = set(sys.argv[1:])
for package in importlib.metadata.distributions():
    if package.read_text("INSTALLER") and not package.read_text("direct_url.json") and plain(package.name) not in sys.argv:
        unused -= {plain(text) for text in package.requires or [] if "extra ==" not in text}
print(*unused)
PYTHON
	) || return
	[ -z "$unused" ] || PIP_YES=1 pip uninstall $unused
}
