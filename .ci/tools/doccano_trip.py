"""In doccano's environment: import each file of a folder as its workers do, and export it."""

import json
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

folder = Path(sys.argv[1])
os.environ |= {
    "DJANGO_SETTINGS_MODULE": "config.settings.base",
    "DATABASE_URL": f"sqlite:///{folder / 'db.sqlite3'}",
    "MEDIA_ROOT": str(folder / "media"),
}
sys.path.insert(0, find_spec("backend").submodule_search_locations[0])


def main():
    import django
    import shortuuid
    from django.conf import settings
    from django.core.files import File
    from django.core.management import call_command

    settings.DJANGO_DRF_FILEPOND_UPLOAD_TMP = str(folder / "uploads")
    settings.DJANGO_DRF_FILEPOND_ALLOW_EXTERNAL_UPLOAD_DIR = True
    django.setup()
    from data_export.celery_tasks import export_dataset
    from data_import.celery_tasks import import_dataset
    from django.contrib.auth.models import User
    from django_drf_filepond.models import TemporaryUpload
    from projects.models import SequenceLabelingProject

    call_command("migrate", verbosity=0)
    call_command("create_roles", verbosity=0)
    user = User.objects.create_superuser("owner")
    (folder / "exports").mkdir()
    for name in json.loads((folder / "configs").read_text()):
        project = SequenceLabelingProject.objects.create(
            name=name, project_type="SequenceLabeling", created_by=user, allow_overlapping=True
        )
        project.add_admin()
        key = shortuuid.uuid()
        with (folder / f"{name}.json").open("rb") as file:
            TemporaryUpload.objects.create(
                upload_id=key, file_id=key, file=File(file, key), upload_name=name, upload_type="F"
            )
        errors = import_dataset(user.id, project.id, "JSONL", [key], "SequenceLabeling")["error"]
        if errors:
            sys.exit(f"doccano refused {name}: {errors}")
        shutil.move(export_dataset(project.id, "JSONL"), folder / "exports" / f"{name}-JSONL.zip")


main()
