-- +goose Up
-- A record now holds its allocation's guest and its inputs' deadlines. No table changes, but a
-- server that knows only version 1 would drop both, and this version makes it refuse the database.
SELECT 1;
