"""All that opens the files and pickles of earlier releases. It describes them as they were."""
