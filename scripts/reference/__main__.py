from scripts.reference import FOLDER, PAGES, text_of

for page in PAGES:
    (FOLDER / page).write_text(text_of(page), encoding="utf-8")
