"""In Label Studio's environment: import each file of a folder through its API, and export it."""

import json
import logging
import os
import sys
from importlib.util import find_spec
from pathlib import Path

folder = Path(sys.argv[1])
os.environ |= {
    "DJANGO_SETTINGS_MODULE": "label_studio.core.settings.label_studio",
    "LABEL_STUDIO_BASE_DATA_DIR": str(folder / "home"),
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "FEATURE_FLAGS_OFFLINE": "true",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "LOG_LEVEL": "ERROR",
}
sys.path.insert(0, str(Path(find_spec("label_studio").origin).parent))


def checked(response):
    if response.status_code >= 300:
        sys.exit(f"Label Studio answered {response.status_code}: {response.content[:1000]}")
    return response


def main():
    import django
    from django.core.management import call_command

    django.setup()
    logging.disable(logging.INFO)
    from organizations.models import Organization
    from rest_framework.test import APIClient
    from users.models import User

    call_command("migrate", verbosity=0)
    user = User.objects.create_user(email="owner@example.org")
    user.active_organization = Organization.create_organization(created_by=user, title="trips")
    user.save()
    client = APIClient()
    client.force_authenticate(user)
    (folder / "exports").mkdir()
    for name, config in json.loads((folder / "configs").read_text()).items():
        settings = {"title": name, "label_config": config}
        project = f"/api/projects/{checked(client.post('/api/projects/', settings)).json()['id']}"
        with (folder / f"{name}.json").open("rb") as file:
            checked(client.post(f"{project}/import", {"file": file}, format="multipart"))
        # A flat export has no predictions.
        kinds = {"JSON": "json", "JSON_MIN": "json", "CSV": "csv"}
        for kind, suffix in list(kinds.items())[: 1 if name == "predicted" else None]:
            query = {"exportType": kind, "download_all_tasks": "true"}
            export = b"".join(checked(client.get(f"{project}/export", query)))
            (folder / "exports" / f"{name}-{kind}.{suffix}").write_bytes(export)


main()
