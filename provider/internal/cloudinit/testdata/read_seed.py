"""Prints, as JSON, what cloud-init makes of the seed files in a directory.

Usage: read_seed.py UNPACKED_CLOUD_INIT SEED_DIRECTORY

Only cloud-init's parsers, mergers and renderers run. No data source is
started, nothing is fetched, and no script of the seed is executed.
"""

import json
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

PACKAGE = Path(sys.argv[1])
sys.path.insert(0, str(PACKAGE / "usr/lib/python3/dist-packages"))

from cloudinit import event, handlers, helpers, sources, stages, user_data, util  # noqa: E402
from cloudinit.config import schema  # noqa: E402
from cloudinit.distros import ug_util  # noqa: E402
from cloudinit.handlers import cloud_config, jinja_template  # noqa: E402
from cloudinit.net import netplan, network_state  # noqa: E402
from cloudinit.sources import DataSourceNoCloud  # noqa: E402

IMAGE_USER = {"name": "debian", "lock_passwd": True, "shell": "/bin/bash", "sudo": ["ALL=(ALL) NOPASSWD:ALL"]}


class OfflineProcessor(user_data.UserDataProcessor):
    """Splits user data into parts without following its includes."""

    def _do_include(self, content: str, append_msg: object) -> None:
        return


def consume(raw: bytes | str, meta: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, str]]]:
    """Returns the merged cloud-config of one document, and its other parts."""
    others: list[dict[str, str]] = []
    with tempfile.TemporaryDirectory() as scratch:
        paths = helpers.Paths({"cloud_dir": scratch, "run_dir": scratch}, SimpleNamespace(get_instance_id=lambda: "i"))
        merger = cloud_config.CloudConfigPartHandler(paths)

        def visit(_: object, filename: str, payload: str, headers: dict[str, str]) -> None:
            kind = headers["Content-Type"]
            if kind == "text/jinja2":
                payload = jinja_template.render_jinja_payload(payload, filename, {"ds": {"meta_data": meta}})
                kind = handlers.type_from_starts_with(payload)
            if kind == "text/cloud-config":
                merger.handle_part(None, kind, filename, payload, None, headers)
            else:
                others.append({"type": kind, "text": util.decode_binary(payload)})

        if raw:
            handlers.walk(OfflineProcessor(paths).process(raw), visit, None)
        return merger.cloud_buf or {}, others


def render_network(config: dict[str, Any] | None) -> object:
    """Returns the netplan file that the guest would get."""
    if not config:
        return None
    state = network_state.parse_net_config_data(config.get("network", config), skip_broken=False)
    return util.load_yaml(netplan.Renderer({"features": []})._render_content(state))["network"]


def schema_errors(config: dict[str, Any]) -> str:
    try:
        schema.validate_cloudconfig_schema(config, schema.get_schema(), strict=True)
    except schema.SchemaValidationError as error:
        return str(error)
    return ""


def main() -> None:
    files = util.pathprefix2dict(
        sys.argv[2], required=["user-data", "meta-data"], optional=["vendor-data", "network-config"]
    )
    seed = DataSourceNoCloud._merge_new_seed({"meta-data": {}}, files)
    meta = seed["meta-data"]
    user_config, user_parts = consume(seed["user-data"], meta)
    vendor_config, vendor_parts = consume(seed.get("vendor-data", ""), meta)
    errors = schema_errors(user_config) + schema_errors(vendor_config)
    config = util.mergemanydict([user_config, vendor_config, {"users": ["default"]}])
    users, _ = ug_util.normalize_users_groups(
        json.loads(json.dumps(config)), SimpleNamespace(get_default_user=lambda: IMAGE_USER)
    )
    source = SimpleNamespace(metadata=meta)
    cloud = SimpleNamespace(get_hostname=lambda **kwargs: sources.DataSource.get_hostname(source, **kwargs))
    keys = sources.normalize_pubkey_data(meta.get("public-keys")) + config.get("ssh_authorized_keys", [])
    result = {
        "instanceId": meta["instance-id"],
        "hostname": util.get_hostname_fqdn(config, cloud, metadata_only=True).hostname,
        "fqdn": util.get_hostname_fqdn(config, cloud, metadata_only=True).fqdn,
        "keys": list(dict.fromkeys(keys)),
        "networkAtEveryBoot": stages.update_event_enabled(
            DataSourceNoCloud.DataSourceNoCloud, config, event.EventType.BOOT, event.EventScope.NETWORK
        ),
        "users": users,
        "config": config,
        "parts": user_parts + vendor_parts,
        "network": render_network(seed.get("network-config")),
        "schemaErrors": errors,
    }
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    main()
